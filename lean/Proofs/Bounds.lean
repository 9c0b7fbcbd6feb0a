import Checker.Bounds
import Proofs.Interval

/-! # When bounds hold of a run -/

namespace TorchLean

variable {K : Type} [OrderedField K] {z : Nat → K} {bounds : Bounds}

def Bound.Has (b : Bound) (v : K) : Prop := ∃ a : Interval, a.Has v ∧ b = .of a

def Bounds.Hold (bounds : Bounds) (z : Nat → K) : Prop :=
  ∀ i (inside : i < bounds.size), bounds[i].Has (z i)

theorem Bound.Has.range {b : Bound} {v : K} : b.Has v → b.range.Has v
  | ⟨_, has, same⟩ => same ▸ has

theorem Bounds.Hold.at (h : bounds.Hold z) (i : Nat) : (bounds.at i).Has (z i) := by
  unfold Bounds.at Bounds.low Bounds.high; split
  · exact (h i _).range
  · exact .any

theorem Bounds.Hold.narrow (h : bounds.Hold z) {i : Nat} {a : Interval} (has : a.Has (z i)) :
    (bounds.narrow i a).Hold z := by
  simp only [Bounds.narrow]; split
  · exact h
  intro j inside
  rw [Array.getElem_setIfInBounds (by simpa using inside)]; split
  · subst j; exact ⟨_, (h.at i).meet has, rfl⟩
  · exact h j _

theorem Bounds.Hold.not_crossed (h : bounds.Hold z) : ¬ bounds.crossed := fun crossed =>
  have ⟨i, inside, found⟩ := Array.any_eq_true.1 crossed
  (h i inside).range.not_crossed found

end TorchLean
