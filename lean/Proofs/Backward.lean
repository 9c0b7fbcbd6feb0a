import Checker.Backward
import Proofs.Ball
import Proofs.Link

/-! # The backward pass gives lower bounds -/

namespace TorchLean

variable {K : Type} [OrderedField K] {z : Nat → K} {n : Nat} {s : Combination} {v : K} {curves :
  Curves}
  {network : Array Node} {facts : Facts} {bounds : Bounds}

theorem Above.scaled {x : Float} {p : K} (h : Above x p) (c : Float) :
    Above (c.abs *↑ x) (TorchLean.abs ⟦c⟧ * p) :=
  fun finite => by
    have product := Above.product (K := K) c.abs x finite
    rw [ofFloat_abs] at product
    exact le_trans (scale_le (abs_nonneg _) (h (mulUp_finite K finite).2)) product

namespace Combination.Holds

theorem addPlane {c : Float} {op : Op} {plane : Plane} {y : K} (h : c.isFinite → s.Holds z n 0 v)
    (earlier : op.first < n ∧ op.second < n) (holds : plane.Holds (z op.first) (z op.second) y) :
    (s.addPlane c.abs op plane).Holds z n 0 (v + abs ⟦c⟧ * y) := by
  have reserved := reserve (c := c.abs) (fun finite => h (finite_abs ▸ finite)) holds.2
  rw [Lean.Grind.Semiring.left_distrib] at reserved
  have first := reserved.bump (mul_nonneg (heft_nonneg _) (termScale_cap .any _).2) earlier.1
  rw [← Lean.Grind.Semiring.add_zero (heft _ * _)] at first
  exact (first.bump (le_refl _) earlier.2).pay ((holds.1.scaled c).mono
    (by rw [ofFloat_abs]; clear first reserved h; grind))

theorem addLinear {c slack scale : Float} {parts} (h : c.isFinite → s.Holds z n 0 v)
    (holds : (Link.row parts slack scale).Holds z n) :
    (((s.reserve c scale).pay (c.abs *↑ slack)).addParts c parts).Holds z n 0 (v + ⟦c⟧ * z n) := by
  have ⟨fits, near, cap⟩ := holds
  have := (abs_bounds (⟦c⟧ * (z n - exactSum z (parts.flatMap Part.terms)))).1
  rw [abs_mul] at this
  exact (((reserve h ⟨cap, scaleOf_nonneg z _⟩).pay
    (v' := v + ⟦c⟧ * (z n - exactSum z (parts.flatMap Part.terms)))
    ((near.scaled c).mono (by clear h fits; grind))).addParts fits).mono (le_refl _)
      (by clear h fits; grind)

theorem eliminate {slopes first hinted count} (hold : facts.Hold network z)
    (h : s.Holds z (first + count) 0 v) :
    (eliminate curves facts.links slopes first s.weights s.loss s.mass s.steps hinted count).Holds z
      first 0 v := by
  induction count generalizing s hinted with
  | zero => exact h
  | succ k ih =>
    simp only [TorchLean.eliminate]; split
    case isFalse => exact unknown
    rename_i inside
    have taken := take (n := first + k) h inside.2
    have holds := (hold.links _ inside.1).1
    generalize s.weights.get! (first + k) = c at taken ⊢
    have next {t : Combination} {hinted} {y : K}
        (h : t.Holds z (first + k) 0 (v - ⟦c⟧ * z (first + k) + y))
        (same : y = ⟦c⟧ * z (first + k)) :=
      ih (hinted := hinted) (h.mono (le_refl _) (by clear ih taken; grind))
    split
    · rename_i none
      have ⟨finite, nothing⟩ := isZero_spec K none
      exact ih ((taken finite).mono (le_refl _) (by rw [nothing]; clear ih taken next; grind))
    split <;> rename_i link <;> rw [link] at holds
    · exact unknown
    · exact unknown
    · refine next (t := s.pay (-c)) (y := ⟦c⟧) (fun sane => ?_)
        (by rw [show z _ = 1 from holds, Lean.Grind.Semiring.mul_one])
      exact (taken (finite_neg ▸ (addUp_finite sane.2.1).2)).pay
        ((Below.self c).neg.mono (by clear ih taken next sane link; grind)) sane
    · exact next (addLinear taken holds) rfl
    have ⟨earlier, low, high, hx, hy, _, gives, near⟩ := holds
    have same : abs ⟦c⟧ * signed (!decide (zero ≤ c)) (z (first + k)) = ⟦c⟧ * z (first + k) := by
      have sign := sign_spec (K := K) c
      generalize abs (⟦c⟧ : K) = m at sign; rw [sign]; clear ih taken next holds low high sign link
      by_cases positive : zero ≤ c <;> simp [positive, signed]; grind
    generalize (if hinted = 0 then 0 else _) = hinted
    split
    · exact next (addPlane taken earlier (Op.plane_holds hx hy gives near)) same
    split <;> rename_i positive <;> simp only [positive] at same
    · exact next (addPlane taken earlier low) same
    · exact next (addPlane taken earlier high) same

theorem spend {multipliers} (hold : bounds.Hold z) (h : s.Holds z n 0 v) :
    (s.spend bounds n multipliers).Holds z n 0 v :=
  fold_invariant (P := (Holds · z n 0 v)) h fun k _ s h => by
    dsimp only; split
    · exact (h.addNode (hold.at _)).pay (((hold.at _).leastProduct _).neg.mono
        (by rw [ofFloat_neg, ofFloat_one]; grind))
    · exact h

theorem toInputs {hints inputs} (hold : facts.Hold network z) (h : s.Holds z n 0 v) :
    (s.toInputs curves facts hints inputs n).Holds z inputs 0 v := by
  unfold Combination.toInputs; split
  · rename_i order
    exact eliminate hold (by rw [Nat.add_sub_cancel' order]; exact h.spend hold.bounds)
  · exact unknown

theorem inRegion {r : Region} (h : s.Holds z r.box.size 0 v) (inside : r.Contains z)
    (hold : bounds.Hold z) :
    Below (r.least bounds s) v := by
  have inBox := h.least hold.at
  simp only [Region.least]; split
  case h_2 => exact inBox
  rename_i ball found; split
  · rename_i size; exact inBox.higher (ball.least_below (inside.2 _ found) hold (size ▸ h))
  · exact inBox

theorem clip {j : Nat} (h : s.Holds z n 0 0) (hold : bounds.Hold z) (inside : j < n) :
    (s.clip bounds (s.least n bounds.at) j).Has (z j) := by
  simp only [Combination.clip, known_eq]; split
  · exact .any
  rename_i finite
  have gap := (h.gaps hold.at (by simpa using finite)).2 j inside
  clear finite
  generalize s.least n bounds.at = least, s.weights.get! j = w at gap ⊢
  have edge := ((Interval.Has.point (K := K) (leastProduct w (bounds.at j))).add
      (Interval.Has.point least).neg).mul
    (Interval.Has.point w).inv
  have cancel := Lean.Grind.Field.mul_inv_cancel (a := (⟦w⟧ : K))
  have moved : ⟦w⟧ * z j ≤ ⟦leastProduct w (bounds.at j)⟧ + -⟦least⟧ := by clear edge cancel; grind
  generalize (⟦leastProduct w (bounds.at j)⟧ + -⟦least⟧ : K) = furthest at edge moved
  have back (nonzero : (⟦w⟧ : K) ≠ 0) : ⟦w⟧ * z j * ⟦w⟧⁻¹ = z j := by
    have := cancel nonzero; generalize (⟦w⟧⁻¹ : K) = inverse at this; clear edge cancel gap moved
    grind
  split
  · rename_i sign
    have pos := less_lt (K := K) sign .zero (.self w)
    exact ⟨.unknown, (edge.2.mono (back (Std.ne_of_lt pos).symm ▸
      le_scale moved (Std.le_of_lt (Lean.Grind.Field.IsOrdered.inv_pos_iff.2 pos)))).greater_left⟩
  split
  · rename_i sign
    have neg := less_lt (K := K) sign (.self w) .zero
    exact ⟨(edge.1.mono
      (back (Std.ne_of_lt neg) ▸ Lean.Grind.OrderedRing.mul_le_mul_of_nonpos_right moved
      (Std.le_of_lt (Lean.Grind.Field.IsOrdered.inv_neg_iff.2 neg)))).lesser_left, .unknown⟩
  · exact .any

end Combination.Holds

end TorchLean
