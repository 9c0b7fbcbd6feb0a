import Proofs.Bounds
import Proofs.Dot
import Proofs.Summation

/-! # A sum's totals and its envelope hold -/

namespace TorchLean

variable {K : Type} [OrderedField K] {z : Nat → K} {bounds : Bounds} {t : Totals}

structure Totals.Hold (t : Totals) (z : Nat → K) (terms : List Term) : Prop where
  range : t.range.Has (exactSum z terms)
  positives : Above t.partials.high (positives z terms)
  negatives : Below t.partials.low (-negatives z terms)
  mass : Above t.mass (TorchLean.mass z terms)
  drift : Above t.drift (drifts z terms)
  live : TorchLean.live z terms ≤ t.live

def Part.bound (p : Part) (bounds : Bounds) (k : Nat) : Bound :=
  bounds.getD (p.origin + p.offsets[k]!) .any

theorem Part.scan_eq {p : Part} {c s r c₀ s₀ r₀ count k inside result}
    (h : p.scan bounds c s r c₀ s₀ r₀ count k inside = some result)
      (few : count.toNat + k < 2 ^ 64) :
    let w := p.weights.get!
    let b := p.bound bounds
    let total f start := floatSum f (List.range k) start
    result.1 = ⟨total (fun j => w j * (b j).centre) c, total (fun j => (w j * (b j).centre).abs) s,
      total (fun j => (w j).abs * (b j).radius) r⟩ ∧
    result.2.1 = ⟨total (fun j => w j * (b j).hullCentre) c₀,
      total (fun j => (w j * (b j).hullCentre).abs) s₀,
        total (fun j => (w j).abs * (b j).hullRadius) r₀⟩ ∧
    result.2.2.toNat = count.toNat + (List.range k).countP fun j => (b j).live := by
  induction k generalizing c s r c₀ s₀ r₀ count with
  | zero => obtain rfl := Option.some.inj h; exact ⟨rfl, rfl, rfl⟩
  | succ k ih =>
    simp only [scan] at h; split at h
    case isFalse => contradiction
    rename_i found
    have same : bounds[p.origin + p.offsets[k]] = p.bound bounds k := by
      simp [Part.bound, getElem!_pos p.offsets k inside, found]
    rw [same] at h
    have added : (count + (p.bound bounds k).live.toUInt64).toNat =
        count.toNat + if (p.bound bounds k).live then 1 else 0 := by
      cases (p.bound bounds k).live <;> simp [Bool.toUInt64] <;> omega
    have ⟨own, hull, counted⟩ := ih h (by rw [added]; split <;> omega)
    simp only [floatSum, List.range_succ, List.foldr_append, List.countP_append,
      List.countP_singleton] at own hull counted ⊢
    exact ⟨own, hull, by omega⟩

theorem Part.totals_hold {p : Part} (hold : bounds.Hold z) (h : p.totals bounds = some t) :
    t.Hold z p.terms := by
  unfold Part.totals at h; split at h
  case isFalse => contradiction
  obtain ⟨⟨own, hull, count⟩, scanned, rfl⟩ := Option.map_eq_some_iff.1 h
  have ⟨first, second, counted⟩ := Part.scan_eq scanned (by simp; omega)
  clear h scanned
  let x (k : Nat) := z (p.origin + p.offsets[k]!)
  let l := List.range p.offsets.size
  have has k : (p.bound bounds k).Has (x k) := by
    unfold Part.bound Array.getD; split
    · exact hold _ _
    · exact ⟨_, .any, rfl⟩
  obtain rfl : own = .over l p.weights.get! fun k =>
      ⟨(p.bound bounds k).centre, (p.bound bounds k).radius⟩ :=
    first
  obtain rfl : hull = .over l p.weights.get! fun k =>
    ⟨(p.bound bounds k).hullCentre, (p.bound bounds k).hullRadius⟩ := second
  have around k (_ : k ∈ l) :
      Around.Has ⟨(p.bound bounds k).centre, (p.bound bounds k).radius⟩ (x k) :=
    have ⟨_, has, same⟩ := has k; same ▸ has.around
  have some (chosen : Nat → Bool) := Dot.range_has (l := l) (w := p.weights.get!)
    (b := fun k => ⟨(p.bound bounds k).hullCentre, (p.bound bounds k).hullRadius⟩)
    (x := fun k => if chosen k then 0 else x k) fun k _ => by
      have ⟨_, has, same⟩ := has k
      simp only [same]; split
      · exact Interval.Has.zero.hull_right.around
      · exact has.hull_left.around
  have range := Dot.range_has (w := p.weights.get!) around
  have mass := Dot.mass_above (w := p.weights.get!) around
  simp only [show l.length = _ from List.length_range] at range mass some
  constructor <;> simp only [Part.terms, sumOf_map, Term.exact]
  · exact range
  · refine (some fun k => ⟦p.weights.get! k⟧ * x k ≤ 0).2.mono (sumOf_le fun k _ => ?_)
    simp only [larger, decide_eq_true_eq, x]; clear some range mass around has counted
    split <;> grind
  · refine (some fun k => -(⟦p.weights.get! k⟧ * x k) ≤ 0).1.mono
      (sumOf_neg (K := K) _ _ ▸ sumOf_le fun k _ => ?_)
    simp only [larger, decide_eq_true_eq, x]; clear some range mass around has counted
    split <;> grind
  · exact mass
  · rw [sumOf_mul]
    exact (Above.abs _).mul mass (abs_nonneg _) (sumOf_nonneg fun _ _ => abs_nonneg _)
  · refine Nat.le_trans ?_ (Nat.le_of_eq counted.symm)
    simp only [live, List.countP_map, UInt64.toNat_zero, Nat.zero_add]
    refine List.countP_mono_left fun k _ nonzero => ?_
    have ⟨a, has, same⟩ := has k
    simp only [same, Bound.of, Bool.not_eq_true', Bool.eq_false_iff, ne_eq, Bool.and_eq_true]
    intro ⟨low, high⟩
    have ⟨f, low⟩ := isZero_spec K low
    have ⟨g, high⟩ := isZero_spec K high
    exact (by simpa using nonzero : x k ≠ 0) (Std.le_antisymm (high ▸ has.2 g) (low ▸ has.1 f))

theorem totals_hold {parts : List Part} (hold : bounds.Hold z) (h : totals bounds parts = some t) :
    t.Hold z (parts.flatMap Part.terms) := by
  induction parts generalizing t with
  | nil =>
    obtain rfl := Option.some.inj h
    exact ⟨.zero, .zero, Below.zero.mono (by
      simp only [List.flatMap_nil, sumOf]; grind), .zero, .zero, Nat.le_refl _⟩
  | cons p rest ih =>
    simp only [totals, Option.bind_eq_bind, Option.bind_eq_some_iff] at h
    obtain ⟨s, first, r, second, same⟩ := h
    obtain rfl := Option.some.inj same
    have a := Part.totals_hold hold first
    have b := ih second
    constructor <;> simp only [List.flatMap_cons, sumOf_append, live_append]
    · exact a.range.add b.range
    · exact a.positives.add b.positives
    · exact (a.negatives.add b.negatives).mono (by grind)
    · exact a.mass.add b.mass
    · exact a.drift.add b.drift
    · exact Nat.add_le_add a.live b.live

theorem Totals.Hold.envelope {terms f n} (h : t.Hold z terms) (finite : (t.envelope f n).isFinite) :
    (∀ some v, some.Sublist terms → Sum f z n some v → abs v ≤ ⟦f.limit⟧) ∧
      ∀ v, Sum f z n terms v → abs (v - exactSum z terms) ≤ ⟦t.envelope f n⟧ := by
  revert finite; simp only [Totals.envelope, Bool.and_eq_true]
  generalize (_ * 1.000000001 + 1e-130 : Float) = guess
  split
  case isFalse => exact (unknown_infinite · |>.elim)
  rename_i checks
  obtain ⟨P, peak, above, below⟩ : ∃ P, Cap t.partials.size P ∧ TorchLean.positives z terms ≤ P ∧
      TorchLean.negatives z terms ≤ P := by
    by_cases order : TorchLean.positives z terms ≤ TorchLean.negatives z terms
    · exact ⟨_, ⟨h.negatives.neg.greater_left.mono (by clear checks; grind),
        sumOf_nonneg fun _ _ => (larger_zero _).1⟩, order, le_refl _⟩
    · exact ⟨_, ⟨h.positives.greater_right, sumOf_nonneg fun _ _ => (larger_zero _).1⟩, le_refl _,
        Std.le_of_not_ge order⟩
  let c : Charges K f := ⟨abs ⟦f.relative⟧, abs ⟦f.absolute⟧, P, abs ⟦guess⟧,
    ⟨(abs_bounds _).2, (abs_bounds _).2⟩, abs_nonneg _, abs_nonneg _, peak.2, abs_nonneg _⟩
  have u := Cap.abs (K := K) f.relative
  have carried := (u.mul (.abs guess)).add (.abs f.absolute)
  have addition := (u.mul peak).add carried
  have forming :=
    (Cap.add ⟨h.drift, drifts_nonneg z terms⟩ ((Cap.count t.live).mul (.abs f.absolute))).add
    ((Cap.count n).mul ((u.mul ⟨h.mass, mass_nonneg z terms⟩).add ((Cap.count t.live).mul carried)))
  have enough : c.Suffice z n t.live terms := ⟨h.live, above, below,
    atMost_le checks.1 (forming.add ((Cap.count _).mul addition)).1
      ((Below.self _).mono (Std.le_of_eq (ofFloat_abs guess)))⟩
  refine fun finite =>
    ⟨fun some v part sum => le_trans (sum.size (enough.part (Nat.le_refl n) part))
    (atMost_le checks.2 (peak.add (.abs guess)).1 (.self _)), fun v sum =>
      le_trans (sum.error enough) ?_⟩
  revert finite; unfold Charges.adding; split
  · rw [Lean.Grind.Semiring.add_zero]; exact forming.1
  · rw [← Lean.Grind.Semiring.add_assoc]
    exact ((forming.add ((Cap.count _).mul addition)).add
      ((u.mul ⟨h.range.size, abs_nonneg _⟩).add carried)).1

end TorchLean
