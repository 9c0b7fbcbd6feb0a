import Checker.Combination
import Proofs.Interval
import Proofs.Summation

/-! # A combination stays a lower bound, its own rounding included -/

namespace TorchLean

variable {K : Type} [OrderedField K] {z : Nat → K} {n : Nat} {s : Combination} {v v' credit : K}

theorem get_eq (a : FloatArray) (i : Nat) : a.get! i = a.data[i]! := rfl

theorem size_addAt (a : FloatArray) (j x) : (addAt a j x).size = a.size := Array.size_setIfInBounds

theorem get_addAt {a : FloatArray} {j : Nat} (inside : j < a.size) (x : Float) (i : Nat) :
    (addAt a j x).get! i = if i = j then a.get! j + x else a.get! i := by
  show (a.data.setIfInBounds j _)[i]! = if _ then _ else a.data[i]!
  have : j < a.data.size := inside
  simp only [Array.getElem!_eq_getD, Array.getD_eq_getD_getElem?, Array.getElem?_setIfInBounds]
  by_cases same : i = j
  · simp [same, this]
  · simp [same, Ne.symm same]

def addTerms (c : Float) (terms : List Term) (sums : FloatArray) : FloatArray :=
  terms.foldr (fun t sums => addAt sums t.source (c * t.weight)) sums

theorem size_addTerms (c terms sums) : (addTerms c terms sums).size = sums.size := by
  induction terms with
  | nil => rfl
  | cons _ _ ih => exact (size_addAt ..).trans ih

theorem Part.scatter_eq (p : Part) (c sums) : p.scatter c sums _ (Nat.le_refl _) =
    addTerms c p.terms sums := by
  have (k : Nat) (inside) : p.scatter c sums k inside = (List.range k).foldr
      (fun k sums => addAt sums (p.origin + p.offsets[k]!) (c * p.weights.get! k)) sums := by
    induction k generalizing sums with
    | zero => rfl
    | succ k ih =>
      simp only [scatter, ih, List.range_succ, List.foldr_append, List.foldr,
        getElem!_pos p.offsets k inside]
  rw [this, addTerms, terms, List.foldr_map]

theorem Part.scatterWords_eq (p : Part) (c size place) (sums : FloatArray) (k : USize) (fits)
    (n : Nat) (count : k.toNat = n) (inside : n ≤ p.offsets.size) (small : sums.size < 2147483648)
    (places : ∀ j h, (place j h).toNat = p.origin + p.offsets[j.toNat]! ∧
      (place j h).toNat < sums.size) :
    scatterWords p.weights c size place sums k fits = p.scatter c sums n inside := by
  induction n generalizing k sums with
  | zero => rw [scatterWords, dif_pos (USize.toNat_inj.1 count), scatter]
  | succ n ih =>
    have positive : k ≠ 0 := by rintro rfl; simp at count
    have before : (k - 1).toNat = n := by have := toNat_pred positive; omega
    have ⟨same, there⟩ := places (k - 1) (by omega)
    have same := same.trans (congrArg (p.origin + p.offsets[·]!) before)
    rw [getElem!_pos p.offsets n inside] at same
    have whole : sums.usize.toNat = sums.size := USize.toNat_ofNat_of_lt_32 (by omega)
    have write (j : USize) (x h) : sums.uset j x h = sums.set! j.toNat x :=
      congrArg FloatArray.mk (dif_pos (c := j.toNat < sums.data.size) h).symm
    have read (a : FloatArray) (j : USize) (h) : a.uget j h = a.get! j.toNat :=
      (getElem!_pos a.data j.toNat h).symm
    rw [scatterWords, dif_neg positive, scatter]
    simp only [USize.lt_iff_toNat_lt, whole, there, dite_true, write, read]
    simp only [same, before]
    have size := size_addAt sums (p.origin + p.offsets[n]) (c * p.weights.get! n)
    exact ih (addAt ..) _ _ before _ (size ▸ small) (size ▸ places)

def Part.Rising (p : Part) : Prop := ∀ k, k + 1 < p.offsets.size → p.offsets[k]! < p.offsets[k + 1]!

theorem Part.add_eq {p : Part} (rising : p.Rising) (c sums) :
    p.add c sums = addTerms c p.terms sums := by
  rw [← scatter_eq]; simp only [add]; split
  case isFalse => rfl
  rename_i fits
  rw [← getElem!_pos p.offsets (p.offsets.size - 1) (by omega)]; split
  case isFalse => rfl
  have apart (j d : Nat) (h : j + d < p.offsets.size) : p.offsets[j]! + d ≤ p.offsets[j + d]! := by
    induction d with
    | zero => exact Nat.le_refl _
    | succ d ih => have := ih (by omega); have := rising (j + d) h; rw [← Nat.add_assoc j]; omega
  have word {n : Nat} (h : n < 2147483648) : n.toUSize.toNat = n :=
    USize.toNat_ofNat_of_lt_32 (by omega)
  have count := word (n := p.offsets.size) (by omega)
  have moved {d : USize} (h : p.origin + d.toNat < 2147483648) :
      (p.origin.toUSize + d).toNat = p.origin + d.toNat := by
    rw [USize.toNat_add, word (by omega)]
    exact Nat.mod_eq_of_lt (Nat.lt_of_lt_of_le (by omega) USize.le_size)
  split <;> refine p.scatterWords_eq _ _ _ _ _ _ _ count _ fits.2.2.2 fun j h => ?_
  all_goals
    have low := apart 0 j.toNat (by omega)
    have high := apart j.toNat (p.offsets.size - 1 - j.toNat) (by omega)
    rw [Nat.zero_add] at low
    rw [show j.toNat + (p.offsets.size - 1 - j.toNat) = p.offsets.size - 1 by omega] at high
  · rw [moved (by omega)]; omega
  · have own := word (n := p.offsets[j.toNat]!) (by omega)
    rw [Array.uget, ← getElem!_pos p.offsets j.toNat (by omega), moved (by omega)]; omega

def valueOf (z : Nat → K) (a : FloatArray) (n : Nat) : K :=
  sumOf (fun j => ⟦a.get! j⟧ * z j) (.range n)
def massOf (z : Nat → K) (a : FloatArray) (n : Nat) : K :=
  sumOf (fun j => abs (⟦a.get! j⟧ * z j)) (.range n)
def Usable (a : FloatArray) (n : Nat) : Prop := n ≤ a.size ∧ ∀ j < n, (a.get! j).isFinite

/-- The terms' mass, with a little for underflow. -/
def scaleOf (z : Nat → K) : List Term → K := sumOf fun t =>
    (abs ⟦t.weight⟧ + ⟦faint⟧) * abs (z t.source)

/-- What a coefficient counts as. -/
def heft (c : Float) : K := abs ⟦c⟧ + ⟦tiny⟧ / 2

theorem heft_nonneg (c : Float) : (0 : K) ≤ heft c := by
  have := abs_nonneg (⟦c⟧ : K); have := η_nonneg (K := K); have := η_tiny (K := K)
  unfold heft; grind

theorem termScale_cap {x : Interval} (has : x.Has v) (w : Float) :
    Cap (termScale w x) ((abs ⟦w⟧ + ⟦faint⟧) * abs v) :=
  ((Cap.abs w).add ⟨.self _, η_faint.2⟩).mul ⟨has.size, abs_nonneg _⟩

theorem scaleOf_nonneg (z : Nat → K) (terms) : 0 ≤ scaleOf z terms :=
  sumOf_nonneg fun t _ => (termScale_cap .any t.weight).2

/-- The sources are distinct, and among the first `n` nodes. -/
def Fits (n : Nat) (terms : List Term) : Prop := (terms.map (·.source)).Nodup ∧
    ∀ t ∈ terms, t.source < n

theorem one_update {a c w : Float} (y : K) (finite : (a + c * w).isFinite) :
    abs (⟦a + c * w⟧ * y - (⟦a⟧ * y + ⟦c⟧ * (⟦w⟧ * y))) ≤
        abs (⟦a⟧ * y) / 2 ^ 52 + 3 * (heft c * ((abs ⟦w⟧ + ⟦faint⟧) * abs y)) / 2 ^ 52 ∧
      abs (⟦c⟧ * (⟦w⟧ * y)) ≤ heft c * ((abs ⟦w⟧ + ⟦faint⟧) * abs y) := by
  have ⟨_, product, outer⟩ := add_spec K finite
  have ⟨_, _, inner⟩ := mul_spec K product
  have ⟨_, small⟩ := η_faint (K := K)
  have := η_nonneg (K := K); have := η_tiny (K := K)
  have covers : abs (⟦c⟧ * ⟦w⟧ : K) + 2 ^ 59 * η ≤ heft c * (abs ⟦w⟧ + ⟦faint⟧) := by
    have := mul_nonneg (abs_nonneg (⟦c⟧ : K)) small
    have := mul_nonneg (a := (⟦tiny⟧ : K)) (by grind) (abs_nonneg ⟦w⟧)
    rw [abs_mul, heft]; clear outer inner; grind
  rw [← Lean.Grind.Semiring.mul_assoc (heft c), ← Lean.Grind.Semiring.mul_assoc (⟦c⟧ : K),
    abs_mul _ y, abs_mul _ y]
  simp only [Rounded, abs_le] at outer inner
  generalize (heft c * (abs ⟦w⟧ + ⟦faint⟧) : K) = H, (⟦c⟧ * ⟦w⟧ : K) = p at *
  have := abs_bounds p; have := abs_bounds (⟦a⟧ : K)
  have : abs (⟦a⟧ + ⟦c * w⟧) ≤ abs ⟦a⟧ + abs p + abs p / 2 ^ 52 + η := by rw [abs_le]; grind
  have near : abs (⟦a + c * w⟧ - (⟦a⟧ + p)) ≤ abs ⟦a⟧ / 2 ^ 52 + 3 * H / 2 ^ 52 :=
    by rw [abs_le]; grind
  refine ⟨?_, le_scale (by grind) (abs_nonneg y)⟩
  have := abs_mul_le near (le_refl (abs y))
  clear outer inner covers near
  rw [abs_le] at this ⊢; grind

theorem addTerms_spec {c terms sums} (z : Nat → K) (fits : Fits n terms) (usable :
    Usable (addTerms c terms sums) n) :
    let error := sumOf (fun t : Term => abs (⟦sums.get! t.source⟧ * z t.source)) terms / 2 ^ 52 +
      3 * (heft c * scaleOf z terms) / 2 ^ 52
    Usable sums n ∧ (∀ j, j ∉ terms.map (·.source) → (addTerms c terms sums).get! j = sums.get! j) ∧
    valueOf z (addTerms c terms sums) n ≤ valueOf z sums n + ⟦c⟧ * exactSum z terms + error ∧
    massOf z (addTerms c terms sums) n ≤ massOf z sums n + heft c * scaleOf z terms + error := by
  induction terms with
  | nil =>
    refine ⟨usable, fun _ _ => rfl, ?_⟩
    simp only [addTerms, List.foldr, scaleOf, sumOf]; grind
  | cons t rest ih =>
    have ⟨fresh, distinct⟩ := List.nodup_cons.1 fits.1
    have ⟨here, inside⟩ := List.forall_mem_cons.1 fits.2
    have step : addTerms c (t :: rest) sums =
        addAt (addTerms c rest sums) t.source (c * t.weight) := rfl
    rw [step] at usable ⊢; clear step
    generalize addTerms c rest sums = a at *
    have size := size_addAt a _ _ ▸ usable.1
    have get := get_addAt (Nat.lt_of_lt_of_le here size) (c * t.weight)
    have finite := usable.2 _ here
    rw [get, if_pos rfl] at finite
    have ⟨before, same, value, mass⟩ := ih ⟨distinct, inside⟩ ⟨size, fun j below => by
      have := usable.2 j below
      rw [get] at this; split at this
      · subst j; exact (add_finite this).1
      · exact this⟩
    refine ⟨before, fun j other => ?_, ?_⟩
    · simp only [List.map, List.mem_cons, not_or] at other
      rw [get, if_neg other.1, same j other.2]
    have ⟨near, small⟩ := one_update (z t.source) finite
    rw [valueOf, massOf,
      sumOf_update (f := fun j => ⟦a.get! j⟧ * z j) (g := fun j => ⟦(addAt ..).get! j⟧ * z j) here
        fun i h => by rw [get, if_neg h],
      sumOf_update (f := fun j => abs (⟦a.get! j⟧ * z j)) (g := fun j =>
        abs (⟦(addAt ..).get! j⟧ * z j))
        here fun i h => by rw [get, if_neg h],
      get, if_pos rfl]
    simp only [valueOf, massOf, scaleOf, sumOf, Term.exact, ← same _ fresh] at value mass ⊢
    clear ih get same usable before fits fresh distinct inside finite
    generalize ⟦a.get! t.source + c * t.weight⟧ * z t.source = new,
      ⟦a.get! t.source⟧ * z t.source = old, (abs ⟦t.weight⟧ + ⟦faint⟧) * abs (z t.source) = own,
      ⟦t.weight⟧ * z t.source = x at *
    have := abs_bounds old
    rw [abs_le] at near small
    rcases abs_cases new with _ | _ <;> grind

namespace Combination

def Sane (s : Combination) (n : Nat) : Prop :=
  Usable s.weights n ∧ s.loss.isFinite ∧ s.mass.isFinite ∧ s.steps < 4000000000

/-- It is at most `v`, and has reserved `credit` for terms yet to be added. -/
def Holds (s : Combination) (z : Nat → K) (n : Nat) (credit v : K) : Prop :=
  s.Sane n → ∃ error : K, 0 ≤ (⟦s.mass⟧ : K) ∧ error ≤ s.steps * ⟦s.mass⟧ / 2 ^ 50 ∧
    massOf z s.weights n + credit ≤ ⟦s.mass⟧ + error ∧ valueOf z s.weights n - ⟦s.loss⟧ - error ≤ v

namespace Holds

theorem empty (z : Nat → K) (n : Nat) : (Combination.empty (zeros n)).Holds z n 0 0 := fun _ => by
  have blank j (m : j ∈ List.range n) : ⟦(zeros n).get! j⟧ * z j = 0 := by
    rw [get_eq, zeros, getElem!_pos _ _ (by simpa using m), Array.getElem_replicate, ofFloat_zero]
    grind
  refine ⟨0, ?_⟩
  simp only [Combination.empty, massOf, valueOf, ofFloat_zero, natCast_zero]
  rw [sumOf_congr blank, sumOf_congr fun j m => (congrArg abs (blank j m)).trans abs_zero,
    sumOf_zero]
  clear blank; grind

theorem mono {less : K} (h : s.Holds z n credit v) (spent : less ≤ credit) (order : v ≤ v') :
    s.Holds z n less v' := fun sane =>
  have ⟨e, a, b, c, d⟩ := h sane
  ⟨e, a, b, by clear h b d; grind, le_trans d order⟩

theorem pay {x} (h : s.Holds z n credit v) (covers : Above x (v - v')) :
    (s.pay x).Holds z n credit v' :=
  fun ⟨usable, loss, rest⟩ =>
  have ⟨e, a, b, c, d⟩ := h ⟨usable, (addUp_finite loss).1, rest⟩
  ⟨e, a, b, c, by
    have := (Above.self s.loss).add covers loss
    simp only [Combination.pay]; clear h b c; grind⟩

theorem unknown : (s.pay unknown).Holds z n credit v :=
  fun sane => (unknown_infinite (addUp_finite sane.2.1).2).elim

theorem reserve {c scale} {size : K} (h : c.isFinite → s.Holds z n 0 v) (cap : Cap scale size) :
    (s.reserve c scale).Holds z n (heft c * size) v := fun ⟨usable, loss, mass, steps⟩ => by
  have ⟨before, added⟩ := addUp_finite mass
  have ⟨e, nonneg, small, masses, value⟩ :=
    h (finite_abs ▸ up_finite (mulUp_finite K added).1) ⟨usable, loss, before, steps⟩
  have own : Cap (up c.abs) (heft c : K) := ⟨Almost.up_with_margin fun _ => by
    have := η_nonneg (K := K); have := abs_nonneg (⟦c⟧ : K)
    rw [ofFloat_abs, abs_abs]; clear h small masses value; grind, heft_nonneg c⟩
  have grown := (Above.self s.mass).add (own.mul cap).1 mass
  have := (own.mul cap).2
  have := scale_le (natCast_nonneg s.steps)
    (show (⟦s.mass⟧ : K) ≤ ⟦s.mass +↑ up c.abs *↑ scale⟧ by clear h small masses value; grind)
  refine ⟨e, ?_⟩
  simp only [Combination.reserve]; clear h steps
  generalize (s.steps : K) = k at *; grind

theorem terms {c terms} (h : s.Holds z n (heft c * scaleOf z terms + credit) v) (left : 0 ≤ credit)
    (fits : Fits n terms) :
    (s.update (addTerms c terms)).Holds z n credit (v + ⟦c⟧ * exactSum z terms) :=
  fun ⟨usable, loss, mass, steps⟩ => by
  have ⟨before, _, value, masses⟩ := addTerms_spec z fits usable
  have few : s.steps ≤ 4000000000 := by have : s.steps + 1 < _ := steps; omega
  have ⟨e, nonneg, small, reserved, below⟩ := h ⟨before, loss, mass, Nat.lt_of_succ_lt steps⟩
  have touched := sumOf_distinct (f := fun j => abs (⟦s.weights.get! j⟧ * z j)) (n := n)
    (fun _ => abs_nonneg _) fits.1 (List.forall_mem_map.2 fits.2)
  rw [sumOf_map, ← massOf] at touched
  have := le_scale (natCast_le_numeral (K := K) _ few) nonneg
  have : 0 ≤ massOf z s.weights n := sumOf_nonneg fun _ _ => abs_nonneg _
  refine ⟨e + ⟦s.mass⟧ / 2 ^ 50, nonneg, ?_⟩
  simp only [update, natCast_succ]
  clear h steps few
  rename_i unchanged _; clear unchanged
  generalize (s.steps : K) = k, heft c * scaleOf z terms = cost at *; grind

theorem bump {c j w} (h : s.Holds z n (heft c * ((abs ⟦w⟧ + ⟦faint⟧) * abs (z j)) + credit) v)
    (left : 0 ≤ credit) (inside : j < n) :
      (s.bump c j w).Holds z n credit (v + ⟦c⟧ * (⟦w⟧ * z j)) := by
  have := terms (z := z) (c := c) (terms := [⟨w, zero, j⟩]) (s := s) (n := n) (v := v)
    (by simpa only [scaleOf, sumOf, Lean.Grind.Semiring.add_zero] using h) left
    ⟨by simp, by simpa using inside⟩
  simp only [sumOf, Lean.Grind.Semiring.add_zero] at this
  exact this

theorem addParts {c} {parts : List Part}
    (h : s.Holds z n (heft c * scaleOf z (parts.flatMap Part.terms)) v)
    (fits : ∀ p ∈ parts, p.Rising ∧ Fits n p.terms) :
    (s.addParts c parts).Holds z n 0 (v + ⟦c⟧ * exactSum z (parts.flatMap Part.terms)) := by
  induction parts generalizing s v with
  | nil =>
    exact h.mono (mul_nonneg (heft_nonneg c) (scaleOf_nonneg z _))
      (by simp only [List.flatMap_nil, sumOf]; grind)
  | cons p rest ih =>
    have ⟨own, others⟩ := List.forall_mem_cons.1 fits
    simp only [List.flatMap_cons, scaleOf, sumOf_append, Lean.Grind.Semiring.left_distrib,
      Combination.addParts, scatterAll, countParts, Part.add_eq own.1,
        ← Lean.Grind.Semiring.add_assoc] at h ⊢
    exact ih (h.terms (mul_nonneg (heft_nonneg c) (scaleOf_nonneg z _)) own.2) others

theorem addNode {c j w x} (h : s.Holds z n 0 v) (has : Interval.Has x (z j)) :
    (s.addNode n c j w x).Holds z n 0 (v + ⟦c⟧ * (⟦w⟧ * z j)) := by
  unfold Combination.addNode; split
  · rename_i inside
    exact bump ((reserve (fun _ => h) (termScale_cap has w)).mono (by grind) (le_refl _))
      (le_refl _) inside
  · exact unknown

/-- Take out the last node. -/
theorem take (h : s.Holds z (n + 1) 0 v) (inside : n < s.weights.size) (finite :
    (s.weights.get! n).isFinite) :
    s.Holds z n 0 (v - ⟦s.weights.get! n⟧ * z n) := fun ⟨usable, rest⟩ => by
  have ⟨e, a, b, c, d⟩ := h ⟨⟨inside, fun j below =>
    (Nat.lt_succ_iff_lt_or_eq.1 below).elim (usable.2 j) (· ▸ finite)⟩, rest⟩
  refine ⟨e, a, b, ?_⟩
  have := abs_nonneg (⟦s.weights.get! n⟧ * z n)
  simp only [massOf, valueOf, sumOf_range_succ] at c d ⊢
  clear h b; grind

theorem debt (h : s.Holds z n 0 v) (usable : Usable s.weights n) :
    Above s.debt (valueOf z s.weights n - v) := fun finite => by
  have ⟨loss, rest⟩ := addUp_finite finite
  have ⟨counted, scaled⟩ := mulUp_finite K rest
  have few : s.steps < 4000000000 := by
    unfold countUp at counted; split at counted
    · assumption
    · exact (unknown_infinite counted).elim
  have ⟨e, nonneg, small, _, below⟩ := h ⟨usable, loss, (mulUp_finite K scaled).1, few⟩
  have := (Above.self s.loss).add ((Cap.count s.steps).mul
    (Cap.mul ⟨.self _, nonneg⟩ ⟨.self epsilon, by rw [epsilon_eq]; grind⟩)).1 finite
  rw [epsilon_eq] at this
  unfold Combination.debt; clear h few
  generalize (s.steps : K) = k at *; grind

end Holds

end Combination

theorem sumDown_spec {term : Nat → Float} {start : Float} {k : Nat} (below : Below start v)
    (finite : (sumDown term start k).isFinite) : start.isFinite ∧ (∀ j < k, (term j).isFinite) ∧
      ⟦sumDown term start k⟧ ≤ v + sumOf (fun j => ⟦term j⟧) (.range k) := by
  induction k generalizing start v with
  | zero =>
    exact ⟨finite, nofun,
      le_trans (below finite) (by simp only [List.range_zero, sumOf]; grind)⟩
  | succ k ih =>
    have ⟨both, others, total⟩ := ih (below.add (.self (term k))) finite
    refine ⟨(addDown_finite both).1, fun j h =>
      (Nat.lt_succ_iff_lt_or_eq.1 h).elim (others j) (· ▸ (addDown_finite both).2),
        le_trans total ?_⟩
    rw [sumOf_range_succ]; clear ih others total; grind

/-- The total is below `v` by what each of its terms is below the exact one. -/
theorem Combination.Holds.total {term : Nat → Float → Float} (h : s.Holds z n 0 v)
    (strict : ∀ j c, (term j c).isFinite → c.isFinite) (finite : (s.total n term).isFinite) :
    (∀ j < n, (term j (s.weights.get! j)).isFinite) ∧ ⟦s.total n term⟧ +
      sumOf (fun j => ⟦s.weights.get! j⟧ * z j + -⟦term j (s.weights.get! j)⟧) (.range n) ≤ v := by
  revert finite; unfold Combination.total; split
  case isFalse => exact (unknown_infinite · |>.elim)
  rename_i size; intro finite
  have ⟨start, terms, total⟩ := sumDown_spec (K := K) (.self _) finite
  have := h.debt ⟨size, fun j below => strict _ _ (terms j below)⟩ (finite_neg ▸ start)
  refine ⟨terms, ?_⟩
  rw [ofFloat_neg] at total; rw [sumOf_add, sumOf_neg, ← valueOf]; clear terms strict h; grind

theorem leastProduct_finite (K) [OrderedField K] {c x} (h : (leastProduct c x).isFinite) :
    c.isFinite :=
  finite_neg ▸ (mulUp_finite K (finite_neg ▸ h)).1

theorem Interval.Has.leastProduct {x : Interval} (has : x.Has v) (c : Float) :
    Below (leastProduct c x) (⟦c⟧ * v) := fun finite => by
  have ⟨_, corner⟩ := mulUp_finite K (finite_neg ▸ finite)
  refine le_trans ((Above.product _ _).neg finite) ?_
  have sign := sign_spec (K := K) c
  rw [ofFloat_neg]; clear finite
  split at corner <;> rename_i h <;> simp only [h, if_true, if_false] at sign ⊢
  · have := scale_le (abs_nonneg ⟦c⟧) (has.1 corner); rw [← sign] at this; grind
  · have := scale_le (abs_nonneg ⟦c⟧) (has.2 corner)
    generalize abs (⟦c⟧ : K) = m at *; rw [sign]; grind

/-- Each term on its own is above its least value by no more than `v` is above the bound. -/
theorem Combination.Holds.gaps {x : Nat → Interval} (h : s.Holds z n 0 v)
    (has : ∀ j, (x j).Has (z j))
    (finite : (s.least n x).isFinite) : ⟦s.least n x⟧ ≤ v ∧
      ∀ j < n, ⟦s.weights.get! j⟧ * z j - ⟦leastProduct (s.weights.get! j) (x j)⟧ ≤
        v - ⟦s.least n x⟧ := by
  have ⟨terms, total⟩ := h.total (fun _ _ => leastProduct_finite K) finite
  rw [← Combination.least] at total
  have gap j (m : j ∈ List.range n) :
      0 ≤ ⟦s.weights.get! j⟧ * z j + -⟦leastProduct (s.weights.get! j) (x j)⟧ := by
    have := (has j).leastProduct _ (terms j (List.mem_range.1 m)); clear terms has total; grind
  refine ⟨by have := sumOf_nonneg gap; clear gap terms has; grind, fun j inside => ?_⟩
  have ⟨before, after, same⟩ := List.append_of_mem (List.mem_range.2 inside)
  rw [same] at gap total
  have := sumOf_nonneg fun j m => gap j (List.mem_append_left _ m)
  have := sumOf_nonneg fun j m => gap j (List.mem_append_right _ (.tail _ m))
  simp only [sumOf_append, sumOf] at total; clear gap terms has same; grind

theorem Combination.Holds.least {x : Nat → Interval} (h : s.Holds z n 0 v)
    (has : ∀ j, (x j).Has (z j)) :
    Below (s.least n x) v := fun finite => (h.gaps has finite).1

end TorchLean
