import Checker.Check
import Proofs.Clause

/-! # The checker accepts only true claims

Suppose that a run refutes the claim. Then it refutes the root's case,
  and one half of each case that
it refutes. But it refutes no closed case.
-/

namespace TorchLean

variable {K : Type} [OrderedField K] {z : Nat → K} {ctx : Context} {case : Case} {network :
  Array Node}

def AllSafe (network : Array Node) (z : Nat → K) : Prop := ∀ node ∈ network, node.Safe z

structure Case.RefutedBy (case : Case) (network : Array Node) (z : Nat → K) : Prop where
  facts : case.facts.Hold network z
  safe : case.safe → AllSafe network z
  reached : AllSafe network z → ∃ clause ∈ case.clauses, clause.Met z

namespace Case.RefutedBy

theorem narrow {i a} (h : case.RefutedBy network z) (has : Interval.Has a (z i)) :
    (case.narrow i a).RefutedBy network z := ⟨h.facts.narrow has, h.safe, h.reached⟩

theorem within {box : Box} (h : case.RefutedBy network z) (has : box.Has z) :
    (case.within box).RefutedBy network z :=
  fold_invariant (P := (RefutedBy · network z)) h fun j inside _ h => h.narrow (has j inside)

theorem half (h : case.RefutedBy network z) (cut : Cut) :
    ∃ later, (case.half later cut).RefutedBy network z := by
  cases cut with
  | value i point =>
    by_cases side : z i ≤ ⟦point⟧
    · exact ⟨false, h.narrow (a := ⟨unknown, point⟩) ⟨.unknown, fun _ => side⟩⟩
    · exact ⟨true, h.narrow (a := ⟨point, unknown⟩) ⟨fun _ => Std.le_of_not_ge side, .unknown⟩⟩
  | clauses count =>
    by_cases safe : AllSafe network z
    · have ⟨clause, member, met⟩ := h.reached safe
      exact ⟨count ≤ clause.number, h.facts, h.safe, fun _ =>
        ⟨clause, List.mem_filter.2 ⟨member, by simp⟩, met⟩⟩
    · exact ⟨true, h.facts, h.safe, (safe · |>.elim)⟩

theorem given (h : case.RefutedBy network z) : ∀ row ∈ case.given, row.Met z := by
  unfold Case.given; split
  case h_2 => exact nofun
  rename_i clause safe only
  have ⟨_, member, met⟩ := h.reached (h.safe safe)
  rw [only, List.mem_singleton] at member
  exact member ▸ met

theorem shaved {facts : Facts} (h : case.RefutedBy ctx.network z) (admits : ctx.Admits z)
    (hold : facts.Hold ctx.network z) (shaves) :
    (case.shaved ctx facts shaves).RefutedBy ctx.network z := by
  simp only [Case.shaved, mapInParallel_eq, List.foldl_map]; split
  · exact h
  · exact foldl_invariant (P := (RefutedBy · ctx.network z)) h fun _ shave _ so_far =>
      so_far.narrow (i := shave.node) (shave.apply_has admits hold h.given)

theorem after (h : case.RefutedBy ctx.network z) (admits : ctx.Admits z) (visit : Visit) :
    (case.after ctx visit).RefutedBy ctx.network z := by
  obtain ⟨facts, clauses, safe, stale⟩ := case
  have hold := visit.sweep_holds admits h.facts stale
  simp only [Case.after, mapInParallel_eq] at hold ⊢
  generalize visit.sweep ctx facts stale = swept at hold ⊢
  generalize flag : (safe || _) = isSafe
  generalize found : List.filterMap id _ = left
  have allSafe (set : isSafe) : AllSafe ctx.network z := by
    subst flag
    simp only [Bool.or_eq_true, Bool.and_eq_true, decide_eq_true_eq, Array.all_eq_true] at set
    rcases set with before | ⟨size, known⟩
    · exact h.safe before
    intro node member
    obtain ⟨i, inside, rfl⟩ := Array.getElem_of_mem member
    exact (hold.links i (by omega)).2 (known i _) inside
  have confined (safe : AllSafe ctx.network z) : ∃ pair ∈ left, pair.1.Met z ∧ pair.2.Has z := by
    have ⟨clause, member, met⟩ := h.reached safe
    have ⟨box, same, has⟩ := visit.confine_has admits hold met
    refine ⟨(clause, box), ?_, met, has⟩
    subst found
    exact List.mem_filterMap.2 ⟨_, List.mem_map_of_mem member, by rw [same]; rfl⟩
  have plain (stale : Nat) : RefutedBy ⟨swept.facts, left.map (·.1), isSafe, stale⟩ ctx.network z :=
    ⟨hold, allSafe, fun safe => have ⟨_, member, met, _⟩ := confined safe;
      ⟨_, List.mem_map_of_mem member, met⟩⟩
  refine shaved ?_ admits hold _
  split
  · rename_i set
    have ⟨_, member, _, has⟩ := confined (allSafe set)
    exact (plain _).within (hullOf_has ⟨_, List.mem_map_of_mem member, has⟩)
  · exact plain _

theorem before (h : case.RefutedBy ctx.network z) (admits : ctx.Admits z) (visit : Visit) :
    (case.before ctx visit).RefutedBy ctx.network z := by
  unfold Case.before; split
  · exact h
  · exact h.after admits visit

theorem not_closed (h : case.RefutedBy network z) : case.closed = false := by
  simp only [Bool.eq_false_iff, ne_eq, Case.closed, Bool.or_eq_true, Bool.and_eq_true,
    List.isEmpty_iff]
  rintro (⟨safe, none⟩ | crossed)
  · have ⟨_, member, _⟩ := h.reached (h.safe safe)
    rw [none] at member; cases member
  · exact h.facts.bounds.not_crossed crossed

end Case.RefutedBy

theorem Context.Admits.finer (admits : ctx.Admits z) : ctx.finer.Admits z :=
  ⟨admits.run, admits.inside⟩

theorem Tree.not_closes (tree : Tree) (admits : ctx.Admits z) (h : case.RefutedBy ctx.network z) :
    tree.closes ctx case = false := by
  induction tree generalizing case with
  | leaf visit =>
    have first := h.after admits visit
    simp only [closes, first.not_closed, Bool.false_or]
    exact (first.after (ctx := ctx.finer) admits.finer _).not_closed
  | split visit cut _ _ _ below above =>
    have first := h.before admits visit
    simp only [closes, first.not_closed, Bool.and_false, Bool.false_or]
    obtain ⟨_ | _, half⟩ := first.half cut
    · rw [below half, Bool.false_and]
    · rw [above half, Bool.and_false]

theorem bothTrue_get : ∀ a b : Task Bool, (bothTrue a b).get = (a.get && b.get)
  | ⟨true⟩, _ | ⟨false⟩, _ => rfl

theorem Tree.task_fails {grain} {case : Unit → Case} (tree : Tree) (admits : ctx.Admits z)
    (h : (case ()).RefutedBy ctx.network z) : (tree.task ctx grain case).get = false := by
  have whole (tree : Tree) {case : Case} (h : case.RefutedBy ctx.network z) :
      (Task.spawn fun _ => report tree.size <|
        tree.closes ctx case || !ctx.curves.table.isEmpty && tree.closes ctx.finer case).get =
          false := by
    simp only [Task.spawn, report, dbgTrace, tree.not_closes admits h,
      tree.not_closes admits.finer h,
      Bool.and_false, Bool.or_false]
  induction tree generalizing case with
  | leaf visit => rw [task]; exact whole _ h
  | split visit cut _ _ _ below above =>
    simp only [task]; split
    · exact whole _ h
    have first := h.before admits visit
    show (if ((case ()).before ctx visit).closed then _ else bothTrue _ _ : Task Bool).get = false
    rw [first.not_closed, if_neg Bool.false_ne_true, bothTrue_get]
    obtain ⟨_ | _, half⟩ := first.half cut
    · exact Bool.and_eq_false_iff.2 (.inl (below (case := fun _ => _) half))
    · exact Bool.and_eq_false_iff.2 (.inr (above (case := fun _ => _) half))

theorem Case.root_refuted {r : Region} (inside : r.Contains z) (reached : AllSafe network z →
    r.Reached z) :
    (root network r).RefutedBy network z := by
  refine RefutedBy.within ⟨⟨fun i _ => ⟨.any, .any, by simp [Bound.any]⟩, fun i there => ?_⟩, nofun,
    fun safe => ?_⟩
    fun j there => ?_
  · have : i < network.size := by simpa using there
    simp only [Array.getElem_map]; split
    · rename_i input; exact ⟨trivial, fun _ _ => input ▸ trivial⟩
    · exact ⟨trivial, nofun⟩
  · have ⟨clause, member, met⟩ := reached safe
    obtain ⟨number, found⟩ := List.getElem?_of_mem member
    exact ⟨_, List.mem_map_of_mem (List.mk_mem_zipIdx_iff_getElem?.2 found),
      List.forall_mem_map.2 fun c m => ⟨c, met c m, rfl⟩⟩
  · have ⟨low, high⟩ := inside.1 j _ _ (Array.getElem?_eq_getElem (by simpa using there))
    rw [Array.getElem_map]; exact ⟨fun _ => low, fun _ => high⟩

theorem check_sound (claim : Claim) (certificate : Certificate)
    (accepted : check claim certificate = true) (K : Type) [OrderedField K] : claim.Holds K := by
  intro r member z inside executes
  simp only [check, Bool.and_eq_true, decide_eq_true_eq, List.all_map, List.all_eq_true,
    Nat.all_eq_finRange_all] at accepted
  obtain ⟨⟨admissible, lengths⟩, closed⟩ := accepted
  obtain ⟨k, there, rfl⟩ := List.getElem_of_mem member
  refine Classical.byContradiction fun refuted => Bool.false_ne_true <| Eq.trans (Eq.symm ?_) <|
    closed (claim.regions[k], certificate.trees[k])
      (List.getElem_zip ▸ List.getElem_mem (n := k) (by simp; omega))
  exact Tree.task_fails (z := z) _ ⟨⟨executes, fun i h => admissible ⟨i, h⟩ (List.mem_finRange _)⟩,
    inside⟩
    (Case.root_refuted inside fun safe => Classical.byContradiction fun h => refuted ⟨safe, h⟩)

end TorchLean
