import Checker.Sweep
import Proofs.Forward

/-! # A sweep keeps the facts true -/

namespace TorchLean

variable {K : Type} [OrderedField K] {z : Nat → K} {ctx : Context} {facts : Facts}

theorem mapInParallel_eq {α β} (cost : Nat) (f : α → β) (items : List α) :
    mapInParallel cost f items = items.map f := by
  have (chunk more : Nat) : (mapInTasks f items chunk more).flatMap (·.get) = items.map f := by
    induction more generalizing items with
    | zero => exact List.append_nil _
    | succ more ih =>
      rw [mapInTasks, List.flatMap_cons, ih]
      exact List.map_append.symm.trans (by rw [List.take_append_drop])
  simp only [mapInParallel, this, ite_self]

/-- An execution from the context's region. -/
structure Context.Admits (ctx : Context) (z : Nat → K) : Prop where
  run : Run ctx.network z
  inside : ctx.region.Contains z

theorem Side.bound_has (admits : ctx.Admits z) (hold : facts.Hold ctx.network z) (side : Side)
    {n : Nat} {start : Combination} (nonpos : start.Holds z n 0 0) :
    (side.bound ctx facts n start).2.Has (z side.node) := by
  have below := ((nonpos.addNode (c := one) (w := sign side.upper)
    (hold.bounds.at side.node)).toInputs (curves := ctx.curves) (hints := side.hints) hold).inRegion
      admits.inside hold.bounds
  rw [ofFloat_sign, ofFloat_one] at below
  simp only [bound]
  generalize ctx.region.least _ _ = least at below
  split <;> rename_i upper <;> simp only [signed, upper, if_true, Bool.false_eq_true,
    if_false] at below
  · exact ⟨.unknown, below.neg.mono (by grind)⟩
  · exact ⟨below.mono (by grind), .unknown⟩

theorem Facts.Hold.tighten (hold : facts.Hold ctx.network z) (admits : ctx.Admits z)
    (n cost sides) :
    (facts.tighten ctx n cost sides).Hold ctx.network z := by
  simp only [Facts.tighten, mapInParallel_eq, List.foldl_map]; split
  · exact hold
  · exact foldl_invariant (P := (Facts.Hold · ctx.network z)) hold fun _ side _ h =>
      h.narrow (i := side.node) (side.bound_has admits hold (.empty z n))

theorem Layer.refresh_holds (admits : ctx.Admits z) (hold : facts.Hold ctx.network z) (layer :
    Layer)
    (inherited : Bool) : (layer.refresh ctx inherited facts).Hold ctx.network z :=
  fold_invariant (P := (Facts.Hold · ctx.network z)) hold fun k _ facts h => by
    dsimp only; split
    case isFalse => exact h
    rename_i inside; split
    · exact h
    · exact h.refresh admits.run inside.1 _

def Sweep.Holds (state : Sweep) (ctx : Context) (symbols : Option Symbols) (z : Nat → K) : Prop :=
  state.facts.Hold ctx.network z ∧ ∀ s, symbols = some s → FormsHold state.forms (s.values z) z

theorem Sweep.Holds.layer {state : Sweep} {symbols visit layer cost} (h : state.Holds ctx symbols z)
    (admits : ctx.Admits z) (ranges : ∀ s, symbols = some s → s.Hold z) :
    (state.layer ctx visit symbols layer cost).Holds ctx symbols z := by
  obtain ⟨facts, forms, stale⟩ := state
  have refreshed : (if stale < layer.first then layer.refresh ctx visit.inherited facts
      else facts).Hold ctx.network z := by
    split
    · exact layer.refresh_holds admits h.1 _
    · exact h.1
  cases symbols with
  | none => exact ⟨(refreshed.tighten admits _ _ _).tighten admits _ _ _, nofun⟩
  | some symbols =>
    have advanced := fold_invariant (n := layer.size) (init := (_, forms))
      (f := fun k _ state => symbols.advance (zeros symbols.nodes.size) state (layer.first + k))
      (P := fun state => state.1.Hold ctx.network z ∧ FormsHold state.2 (symbols.values z) z)
      ⟨refreshed, h.2 _ rfl⟩ fun _ _ _ h => Symbols.advance_holds (ranges _ rfl) h _
    exact ⟨(advanced.1.tighten admits _ _ _).tighten admits _ _ _,
      fun _ same => Option.some.inj same ▸ advanced.2⟩

theorem Visit.sweep_holds (admits : ctx.Admits z) (hold : facts.Hold ctx.network z) (visit : Visit)
    (stale : Nat) :
    (visit.sweep ctx facts stale).facts.Hold ctx.network z := by
  simp only [sweep]
  generalize chosen :
    (if (visit.forward && !visit.inherited) = true then _ else none : Option Symbols) = symbols
  have ranges s (same : symbols = some s) : s.Hold z := by
    subst same; split at chosen
    · exact Option.some.inj chosen ▸ Symbols.of_hold hold.bounds _
    · contradiction
  exact (foldl_invariant (P := (Sweep.Holds · ctx symbols z)) ⟨hold, fun _ _ _ _ inside =>
    (Nat.not_lt_zero _ inside).elim⟩
    fun _ _ _ h => h.layer admits ranges).1

end TorchLean
