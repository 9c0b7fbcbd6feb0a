import Checker.Link
import Proofs.Plane
import Proofs.Sum

/-! # Estimating a node keeps the facts true -/

namespace TorchLean

variable {K : Type} [OrderedField K] {z : Nat → K} {i : Nat} {curves : Curves} {bounds : Bounds}
  {node : Node} {network : Array Node} {facts : Facts}

def Link.Holds (z : Nat → K) (i : Nat) : Link → Prop
  | unknown | given => True
  | one => z i = 1
  | row parts slack scale =>
    (∀ p ∈ parts, p.Rising ∧ Fits i p.terms) ∧
      Above slack (abs (z i - exactSum z (parts.flatMap Part.terms))) ∧
      Above scale (scaleOf z (parts.flatMap Part.terms))
  | planes op x y slack below above =>
    (op.first < i ∧ op.second < i) ∧ below.Holds (z op.first) (z op.second) (z i) ∧
      above.Holds (z op.first) (z op.second) (-z i) ∧ x.Has (z op.first) ∧ y.Has (z op.second) ∧
      ∃ exact, op.Gives z exact ∧ Above slack (abs (z i - exact))

theorem Op.link_holds {op : Op} {x y : Interval} {slack exact} (earlier : op.first < i ∧
    op.second < i)
    (hx : x.Has (z op.first)) (hy : y.Has (z op.second)) (gives : op.Gives z exact)
    (near : Above slack (abs (z i - exact))) : (op.link curves x y slack).Holds z i :=
  ⟨earlier, plane_holds (negated := false) hx hy gives near,
    plane_holds (negated := true) hx hy gives near,
    hx, hy, exact, gives, near⟩

theorem Part.orderly_spec (K) [OrderedField K] {p : Part} (h : p.orderly i p.offsets.size) :
    Fits i p.terms ∧ ∀ t ∈ p.terms, (⟦leastWeight⟧ : K) ≤ abs ⟦t.weight⟧ := by
  simp only [Fits, terms, List.map_map, List.forall_mem_map, List.mem_range]
  generalize p.offsets.size = n at h
  induction n generalizing i with
  | zero => exact ⟨⟨.nil, nofun⟩, nofun⟩
  | succ n ih =>
    simp only [orderly, Bool.and_eq_true, decide_eq_true_eq] at h
    have ⟨⟨distinct, below⟩, large⟩ := ih h.2
    simp only [Nat.forall_lt_succ_right]
    refine ⟨⟨?_, fun k m => Nat.lt_trans (below k m) h.1.1, h.1.1⟩, large,
      ofFloat_abs (K := K) _ ▸ (atMost_spec K h.1.2).2.2⟩
    rw [List.range_succ, List.map_append, List.nodup_append]
    refine ⟨distinct, by simp, List.forall_mem_map.2 fun k m _ same => ?_⟩
    exact List.mem_singleton.1 same ▸ Nat.ne_of_lt (below k (List.mem_range.1 m))

theorem Part.orderly_rising {p : Part} (h : p.orderly i p.offsets.size) : p.Rising := by
  unfold Rising; generalize p.offsets.size = n at h
  induction n generalizing i with
  | zero => nofun
  | succ n ih =>
    simp only [orderly, Bool.and_eq_true] at h
    intro k inside
    by_cases last : k + 1 = n
    · subst last
      simp only [orderly, Bool.and_eq_true, decide_eq_true_eq] at h
      exact Nat.lt_of_add_lt_add_left h.2.1.1
    · exact ih h.2 k (by omega)

theorem scaleOf_le {terms : List Term} (large : ∀ t ∈ terms, (⟦leastWeight⟧ : K) ≤ abs ⟦t.weight⟧) :
    scaleOf z terms ≤ mass z terms + mass z terms * ⟦epsilon⟧ := by
  rw [Lean.Grind.CommSemiring.mul_comm, ← sumOf_mul, ← sumOf_add]
  refine sumOf_le fun t m => ?_
  have := le_scale (le_trans faint_small (large t m)) (abs_nonneg (z t.source))
  rw [Term.exact, abs_mul, epsilon_eq]; clear large; grind

theorem Format.error_above {f : Format} {exact v : K} {size} (rounds : f.Rounds exact v)
    (small : Above size (abs exact)) : Above (f.error size) (abs (v - exact)) := by
  simp only [Format.error, Bool.and_eq_true]; unfold Rounds at rounds; split
  · rename_i h
    rw [(isZero_spec K h.1).2, (isZero_spec K h.2).2] at rounds
    exact Above.zero.mono (by clear h; grind)
  · exact (((Cap.abs _).mul ⟨small, abs_nonneg _⟩).add (.abs _)).1.mono <| le_trans rounds <|
      Lean.Grind.OrderedAdd.add_le_add (le_scale (abs_bounds _).2 (abs_nonneg _)) (abs_bounds _).2

theorem foldl_invariant {α β} {P : β → Prop} {f : β → α → β} {l : List α} {init : β} (start :
    P init)
    (step : ∀ b, ∀ a ∈ l, P b → P (f b a)) : P (l.foldl f init) :=
  List.foldlRecOn l f start fun b h a m => step b a m h

theorem fold_invariant {β} {P : β → Prop} {n : Nat} {f : (k : Nat) → k < n → β → β} {init : β}
    (start : P init) (step : ∀ k h b, P b → P (f k h b)) : P (n.fold f init) := by
  rw [Nat.fold_eq_finRange_foldl]; exact foldl_invariant start fun b k _ => step k k.2 b

/-- What an estimate of a node must meet. -/
def Node.Estimated (node : Node) (z : Nat → K) (i : Nat) (e : Interval × Link) : Prop :=
  e.1.Has (z i) ∧ e.2.Holds z i ∧ (e.2.isKnown → node.Safe z)

theorem Node.estimate_holds (hold : bounds.Hold z) (admissible : node.admissible i)
    (takes : node.Safe z → node.Takes z (z i)) : node.Estimated z i (node.estimate curves bounds) :=
      by
  have nothing : node.Estimated z i (.any, .unknown) := ⟨.any, trivial, nofun⟩
  cases node <;> simp only [estimate]
  case input => exact ⟨.any, trivial, fun _ => trivial⟩
  case formula f operands =>
    exact ⟨(f.range_has fun k => hold.at operands[k]!).same (takes trivial).symm, trivial, fun _ =>
      trivial⟩
  case one => exact ⟨Interval.Has.one.same (takes trivial).symm, takes trivial, fun _ => trivial⟩
  case sum f n parts =>
    split
    · exact nothing
    rename_i t found
    have totals := totals_hold hold found
    rw [known_eq]; split
    case isFalse => exact nothing
    rename_i finite
    have ⟨safe, error⟩ := totals.envelope finite
    have orderly p m := Part.orderly_spec K (List.all_eq_true.1 admissible p m)
    have near : Above (t.envelope f n) _ := fun _ => error _ (takes safe)
    have masses : Cap t.mass _ := ⟨totals.mass, mass_nonneg z _⟩
    refine ⟨?_, ⟨fun p m => ⟨Part.orderly_rising (List.all_eq_true.1 admissible p m),
      (orderly p m).1⟩, near, ?_⟩, fun _ => safe⟩
    · dsimp only; split
      · exact Interval.Has.zero.same (Sum.dead (takes safe) (by have := totals.live; omega)).symm
      · exact totals.range.widen near
    · exact (masses.add (masses.mul ⟨.self epsilon, by rw [epsilon_eq]; grind⟩)).1.mono <|
        scaleOf_le (List.forall_mem_flatMap.2 fun p m => (orderly p m).2)
  case op f o =>
    simp only [Bool.and_eq_true]; split
    case isFalse => exact nothing
    rename_i checks
    have image {v} (gives : o.Gives z v) :=
      o.image_has (curves := curves) (hold.at _) (hold.at _) gives
    have safe : (op f o).Safe z := ⟨Op.defined_of (hold.at _) (atMost_spec K checks.1).1 checks.2,
      fun _ gives => atMost_le checks.1 (image gives).size (.self _)⟩
    have ⟨_, gives, rounds⟩ := takes safe
    have near := Format.error_above rounds (image gives).size
    exact ⟨(image gives).widen near,
      Op.link_holds (by simpa [Node.admissible] using admissible) (hold.at _) (hold.at _) gives
        near, fun _ => safe⟩
  case budgeted a budget operands =>
    split
    case isFalse => exact nothing
    rename_i checks
    have range (f : Formula Float) := f.range_has fun k => hold.at operands[k]!
    have safe : (budgeted a budget operands).Safe z := fun f m =>
      less_lt (List.all_eq_true.1 checks f m) .zero (range f).1
    have ⟨least, most, error⟩ := takes safe
    have near := (range budget.error).2.mono error
    have earlier : a < i := of_decide_eq_true admissible
    refine ⟨Interval.Has.widen ?_ near,
      Op.link_holds (op := .copy a) ⟨earlier, earlier⟩ (hold.at a) (hold.at a) rfl near, fun _ =>
        safe⟩
    refine foldl_invariant (P := (Interval.Has · (z a))) ?_
      fun _ f m h => h.meet (b := ⟨_, _⟩) ⟨.unknown, (range f).2.mono (most f m)⟩
    exact foldl_invariant (P := (Interval.Has · (z a))) (hold.at a)
      fun _ f m h => h.meet (b := ⟨_, _⟩) ⟨(range f).1.mono (least f m), .unknown⟩

/-- An execution of a network whose nodes read only earlier ones. -/
structure Run (network : Array Node) (z : Nat → K) : Prop where
  executes : Executes network z
  admissible : ∀ i (inside : i < network.size), network[i].admissible i

structure Facts.Hold (facts : Facts) (network : Array Node) (z : Nat → K) : Prop where
  bounds : facts.bounds.Hold z
  links : ∀ i (inside : i < facts.links.size), facts.links[i].Holds z i ∧
    (facts.links[i].isKnown → ∀ inside : i < network.size, network[i].Safe z)

theorem Facts.Hold.narrow (h : facts.Hold network z) {a : Interval} (has : a.Has (z i)) :
    (facts.narrow i a).Hold network z := ⟨h.bounds.narrow has, h.links⟩

theorem Facts.Hold.refresh (h : facts.Hold network z) (run : Run network z) (inside :
    i < network.size)
    (narrows : Bool) : (facts.refresh curves i network[i] narrows).Hold network z := by
  have ⟨has, holds, safe⟩ :=
    Node.estimate_holds (curves := curves) h.bounds (run.admissible i inside)
    (run.executes i _ (Array.getElem?_eq_getElem inside))
  have narrowed : (if narrows then facts.narrow i (network[i].estimate curves facts.bounds).1
      else facts).Hold network z := by
    split
    · exact h.narrow has
    · exact h
  refine ⟨narrowed.bounds, fun j there => ?_⟩
  simp only [Facts.refresh, Array.size_setIfInBounds] at there ⊢
  rw [Array.getElem_setIfInBounds there]; split
  · subst j; exact ⟨holds, fun known _ => safe known⟩
  · exact narrowed.links j there

end TorchLean
