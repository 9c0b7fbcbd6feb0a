import Checker.Check
import Proofs.Backward
import Proofs.Step

/-! # The end-to-end theorem -/

namespace TorchLean

variable {p : Precision} {x z : Nat → Rat} {facts : Facts} {n : Nat}

theorem Side.bound_sound {side : Side} {s lower} (h : facts.Hold p z n)
    (found : side.bound p facts n = some (s, lower)) : lower ≤ p.value z s := by
  simp only [Side.bound, Option.ite_none_right_eq_some, Option.some.injEq, Prod.mk.injEq] at found
  obtain ⟨⟨earlier, positive⟩, rfl, rfl⟩ := found
  refine div_le positive (lowest_sound h ⟨?_, ?_⟩ _ _)
  · simpa using (Known.slot earlier _).2
  · simp [sumOf, Rat.add_zero]

theorem Facts.Hold.tighten {m} (h : facts.Hold p z n) (hm : m ≤ n) (sides : List Side) :
    (facts.tighten p m sides).Hold p z n := by
  refine List.foldlRecOn (motive := (Facts.Hold · p z n)) _ _ h fun _ holds (s, lower) member => ?_
  have ⟨side, _, found⟩ := List.mem_filterMap.1 member
  exact holds.narrow (Side.bound_sound (h.mono hm) found)

/-- Estimating any node anew keeps the facts true. -/
def Refreshes (p : Precision) (z : Nat → Rat) (steps : Array Step) : Prop :=
  ∀ prune (facts : Facts) i, facts.Hold p z steps.size →
    (facts.refresh p steps prune i).Hold p z steps.size

theorem Facts.Hold.sweep {steps : Array Step} (h : facts.Hold p z steps.size)
    (refresh : Refreshes p z steps)
    (visit : Visit) (layers) : (visit.sweep p steps layers facts).Hold p z steps.size := by
  refine List.foldlRecOn (motive := (Facts.Hold · p z steps.size)) _ _ h fun facts h layer _ => ?_
  refine .tighten (.tighten ?_ (Nat.min_le_right ..) _) (Nat.min_le_right ..) _
  exact List.foldlRecOn (motive := (Facts.Hold · p z steps.size)) _ _ h
    fun facts h i _ => refresh _ facts i h

theorem Constraint.estimate_sound {c : Constraint} (h : facts.Hold p z n)
    (wellFormed : admissible n c.terms) (met : c.Met z) :
    ∃ v, (c.estimate p facts).Holds p z n v ∧ v ≤ 0 ∧ (c.strict → v < 0) := by
  have ⟨ps, products, met⟩ := met
  refine ⟨_, (Row.estimates_sound false h wellFormed products (.inl rfl)).1, ?_, fun strict => ?_⟩
  · simpa using scale_le p.unit (a := ps.sum) (b := 0) (by grind)
  · simpa using Rat.mul_lt_mul_of_pos_left (a := ps.sum) (b := 0) (by grind)
      (Rat.natCast_pos.2 p.unit_pos)

/-- The run meets every constraint of the clause, which reads only the first `n` nodes. -/
def Meets (z : Nat → Rat) (n : Nat) (clause : List Constraint) : Prop :=
  ∀ c ∈ clause, admissible n c.terms ∧ c.Met z

theorem Meets.not_excluded {clause} (meets : Meets z n clause) (h : facts.Hold p z n) :
    clause.any (·.excluded p facts) = false := by
  refine List.any_eq_false.2 fun c hc excluded => ?_
  have ⟨v, ⟨lower, _⟩, _, _⟩ := c.estimate_sound h (meets c hc).1 (meets c hc).2
  have ⟨strict, nonneg⟩ := Bool.and_eq_true_iff.1 excluded
  have := Rat.intCast_nonneg.2 (of_decide_eq_true nonneg)
  clear meets; grind

theorem AtMost.times {edges} (h : AtMost p z n edges 0) (m : Nat) :
    AtMost p z n (edges.map fun e => { e with weight := m * e.weight }) 0 := by
  have (l : List Edge) :
      p.eval z (l.map fun e => { e with weight := m * e.weight }) = m * p.eval z l := by
    induction l <;> simp [sumOf, *]; grind
  exact ⟨by simpa using h.1, by simpa [this] using scale_le m h.2⟩

theorem AtMost.flatMap {α} {f : α → List Edge} {l : List α} (h : ∀ a ∈ l, AtMost p z n (f a) 0) :
    AtMost p z n (l.flatMap f) 0 := by
  induction l with
  | nil => exact .nil
  | cons a l ih =>
    have := h a (by simp); have := ih (by grind); clear h ih
    simp only [AtMost, List.flatMap_cons, sumOf_append] at *; grind

theorem Meets.not_refuted {clause} (meets : Meets z n clause) (h : facts.Hold p z n)
    (r : Refutation) : r.refutes p facts n clause = false := by
  refine decide_eq_false (Int.not_lt.2 (Rat.intCast_nonpos.1 (lowest_sound h (.flatMap ?_) _ _)))
  intro (c, w) member
  have meets := meets c (List.of_mem_zip member).1
  have ⟨v, ⟨_, line⟩, nonpos, _⟩ := c.estimate_sound h meets.1 meets.2
  exact (line.mono (Nat.le_refl n) (by simpa using scale_le _ nonpos)).times _

/-- If the run passes through a case whose tree closes, then it meets none of the case's open
clauses, and `Finite`, which the overflow check implies, holds. -/
theorem Tree.closes_sound {steps : Array Step} {layers} {Finite : Prop}
    (refresh : Refreshes p z steps)
    (overflow : ∀ facts, Facts.Hold facts p z steps.size →
      steps.all (·.staysFinite p facts) → Finite)
    (tree : Tree) (case : Case) (h : case.facts.Hold p z steps.size) (known : case.finite → Finite)
    (closes : tree.closes p steps layers case) :
    Finite ∧ ∀ item ∈ case.clauses, ¬Meets z steps.size item.1 := by
  let Inside (case : Case) := case.facts.Hold p z steps.size ∧ (case.finite → Finite)
  let Safe (case : Case) := Finite ∧ ∀ item ∈ case.clauses, ¬Meets z steps.size item.1
  have visiting (case visit) (inside : Inside case) :
      Inside (case.after p steps layers visit) ∧
        (Safe (case.after p steps layers visit) → Safe case) := by
    have h := inside.1.sweep refresh visit layers
    refine ⟨⟨h, fun finite => (Bool.or_eq_true_iff.1 finite).elim inside.2 (overflow _ h)⟩, ?_⟩
    refine fun safe => ⟨safe.1, fun item member meets => safe.2 item ?_ meets⟩
    simp [Case.after, member, meets.not_refuted h]
  have closing (case) (inside : Inside case) (closed : case.closed p steps.size) : Safe case := by
    simp only [Case.closed, inside.1.not_crossed, Bool.or_false, Bool.and_eq_true,
      List.all_eq_true] at closed
    refine ⟨inside.2 closed.1, fun item member meets => ?_⟩
    exact absurd (closed.2 item member) (by simp only [meets.not_excluded inside.1]; decide)
  induction tree generalizing case with
  | leaf visit =>
    have ⟨inside, suffices'⟩ := visiting case visit ⟨h, known⟩
    exact suffices' (closing _ inside closes)
  | split visit node point below above left right =>
    have ⟨inside, suffices'⟩ := visiting case visit ⟨h, known⟩
    simp only [Tree.closes, Bool.or_eq_true, Bool.and_eq_true] at closes
    apply suffices'
    rcases closes with closed | ⟨first, second⟩
    · exact closing _ inside closed
    · rcases Rat.le_total (a := p.unit * z node) (b := (p.unit * point).floor) with side | side
      · exact left (Case.narrow ..) (inside.1.narrow (by simp; grind)) inside.2 first
      · exact right (Case.narrow ..) (inside.1.narrow (by simpa)) inside.2 second

section
variable {claim : Claim} {excess : Nat → Nat} (run : Executes claim.network claim.arithmetic x z)
  (wellFormed : ∀ i node, claim.network[i]? = some node →
    Node.admissible claim.network i (excess i) node)

@[simp] theorem Claim.size_steps : (claim.steps p excess).size = claim.network.size := by
  simp [Claim.steps]

theorem Claim.step_at {i} (hi : i < claim.network.size) :
    (claim.steps p excess)[i]? = some (.of p claim.arithmetic (excess i) claim.network[i]) := by
  simp [Claim.steps, hi]

include wellFormed in
theorem Facts.Hold.noOverflow (h : facts.Hold p z claim.network.size)
    (finite : (claim.steps p excess).all (·.staysFinite p facts))
    (rounds : claim.arithmetic = .float32) : NoOverflow claim.network z := by
  intro terms ps part v member products some sum
  obtain ⟨i, hi, here⟩ := Array.mem_iff_getElem.1 member
  have finite := Array.all_eq_true.1 finite i (by simpa)
  have step : Step.of p .float32 (excess i) (.sum terms) = .linear (.of p terms true) := rfl
  simp only [Claim.steps, Array.getElem_mapIdx, here, rounds] at finite
  rw [step, Step.staysFinite_linear (row := .of p terms true) rfl] at finite
  exact Row.staysFinite_sound true (h.mono (Nat.le_of_lt hi))
    (wellFormed i (.sum terms) (by simp [hi, here])) products finite some sum

include run wellFormed

theorem Facts.Hold.refresh (h : facts.Hold p z claim.network.size) (prune i) :
    (facts.refresh p (claim.steps p excess) prune i).Hold p z claim.network.size := by
  by_cases hi : i < claim.network.size
  · have own := And.intro (h.lower (.slot hi false)) (h.lower (.slot hi true))
    rw [value_plus, value_minus] at own
    have here := Array.getElem?_eq_getElem hi
    have ⟨plus, minus⟩ := Step.estimates_sound run here (wellFormed _ _ here)
      (h.mono (Nat.le_of_lt hi)) (prune := prune)
      (own := ((facts.at (slot i)).lower, (facts.at (slot i true)).lower))
      (by unfold Node.Given; split; exact own; exact own; trivial)
    simp only [Facts.refresh, Claim.step_at hi]
    exact h.recordNode ⟨plus.atLeast own.1, minus.atLeast own.2⟩ fun _ => .inl
  · simpa [Facts.refresh, hi] using h

theorem Facts.initial_sound {r : Region} (inside : r.Contains x) :
    (initial p claim.network (claim.steps p excess) r).Hold p z claim.network.size := by
  simp only [initial, Claim.size_steps]
  generalize start : Array.replicate (slot claim.network.size) (default : Fact) = empty
  generalize body : (fun (facts : Facts) i => facts.recordNode p i _) = next
  suffices ∀ n ≤ claim.network.size, ((List.range n).foldl next empty).Hold p z n ∧
      ((List.range n).foldl next empty).size = slot claim.network.size from
    (this _ (Nat.le_refl _)).1
  intro n hn
  induction n with
  | zero => exact ⟨nofun, by simp [← start]⟩
  | succ i ih =>
    have ⟨h, size⟩ := ih (by omega)
    simp only [List.range_succ, List.foldl_append, List.foldl]
    generalize (List.range i).foldl next empty = facts at *
    have here := Array.getElem?_eq_getElem (xs := claim.network) hn
    subst body
    simp only [Array.getD_eq_getD_getElem?, Claim.step_at hn, here, Option.getD_some]
    refine ⟨h.recordNode (Step.estimates_sound run here (wellFormed _ _ here) h ?_)
      (by clear ih wellFormed; grind [slot_cases]), by simpa [recordNode]⟩
    have takes := run i _ here
    generalize claim.network[i] = node at takes
    cases node <;> simp only [Node.Given, Region.ends]
    · rw [show z i = 1 from takes]; push_cast; grind
    · rename_i k
      rw [show z i = x k from takes]
      exact ⟨Rat.le_trans (Rat.floor_le _) (scale_le _ (inside k).1),
        Rat.le_trans (Rat.floor_le _) (by grind [scale_le p.unit (inside k).2])⟩

end

theorem checkAt_sound {claim certificate} (accepted : checkAt p claim certificate) :
    claim.Holds := by
  intro r member x z inside run
  simp only [checkAt, Claim.admissible, Bool.and_eq_true, List.all_eq_true,
    decide_eq_true_eq] at accepted
  have ⟨⟨⟨nodes, constraints⟩, same⟩, closes⟩ := accepted
  have nodes (i node) (here : claim.network[i]? = some node) :=
    nodes (node, i) (List.mk_mem_zipIdx_iff_getElem?.2 (by simpa))
  obtain ⟨k, hk, rfl⟩ := List.mem_iff_getElem.1 member
  have closes := closes (claim.regions[k], certificate.trees[k])
    (List.mem_iff_getElem.2 ⟨k, by simp; omega, by simp⟩)
  have sound := Tree.closes_sound (p := p) (z := z) (steps := claim.steps p certificate.excess)
    (layers := certificate.layers)
    (Finite := claim.arithmetic = .float32 → NoOverflow claim.network z)
  rw [Refreshes, Claim.size_steps (p := p) (claim := claim)] at sound
  have ⟨finite, safe⟩ := sound (fun prune _ i h => h.refresh run nodes prune i)
    (fun _ h finite => h.noOverflow nodes (by simpa only [Claim.size_steps] using finite))
    _ ⟨_, _, false⟩ (Facts.initial_sound run nodes inside) nofun closes
  refine ⟨fun ⟨clause, listed, met⟩ => ?_, finite⟩
  have ⟨number, found⟩ := List.mem_iff_getElem?.1 listed
  exact safe (clause, number) (List.mk_mem_zipIdx_iff_getElem?.2 found)
    fun c hc => ⟨constraints _ member _ listed c hc, met c hc⟩

/-- If the checker accepts, no execution from a box reaches the unsafe set, or overflows. -/
theorem check_sound (claim : Claim) (certificate : Certificate)
    (accepted : check claim certificate = true) : claim.Holds :=
  (Bool.or_eq_true_iff.1 accepted).elim checkAt_sound checkAt_sound

end TorchLean
