import Checker.Ball
import Proofs.Bounds
import Proofs.Combination

/-! # The bound over a ball -/

namespace TorchLean

variable {K : Type} [OrderedField K] {z : Nat → K} {ball : Ball}

theorem Ball.dip_below {span : Interval} {h : K} (w price : Float) (has : span.Has h) :
    Below (ball.dip w price span) (⟦w⟧ * h + ⟦price⟧ * ball.cost h) := by
  unfold dip cost; split
  · exact (Interval.Has.point w).dip (.self price) has
  rcases abs_cases h with ⟨sign, same⟩ | ⟨sign, same⟩ <;> rw [same]
  · exact (((Interval.Has.point w).add (.point price)).mul (b := ⟨zero, span.high⟩)
      ⟨Below.zero.mono sign, has.2⟩).1.lesser_left.mono (by grind)
  · exact (((Interval.Has.point w).add (Interval.Has.point price).neg).mul (b := ⟨span.low, zero⟩)
      ⟨has.1, Above.zero.mono sign⟩).1.lesser_right.mono (by grind)

theorem Ball.least_below {s : Combination} {bounds : Bounds} {v : K} (inside : ball.Contains z)
    (hold : bounds.Hold z) (h : s.Holds z ball.centre.size 0 v) : Below (ball.least bounds s) v :=
      by
  simp only [least]; generalize ball.price bounds s.weights = price
  have radius : Cap (if ball.euclidean then ball.radius *↑ ball.radius else ball.radius.abs)
      (ball.cost ⟦ball.radius⟧ : K) := by
    unfold cost; split
    · exact ⟨.product _ _, square_nonneg _⟩
    · exact .abs _
  have paid := h.pay (v' := v - abs ⟦price⟧ * ball.cost ⟦ball.radius⟧)
    (((Cap.abs price).mul radius).1.mono (by grind))
  intro finite
  have ⟨terms, total⟩ := paid.total (fun _ _ f => leastProduct_finite K (addDown_finite f).1) finite
  have each := sumOf_le (l := List.range ball.centre.size)
    (f := fun j => -(abs ⟦price⟧ * ball.cost (z j - ⟦ball.centre.get! j⟧)))
    (g := fun j => ⟦s.weights.get! j⟧ * z j + -⟦leastProduct (s.weights.get! j)
      (.point (ball.centre.get! j)) +↓
      ball.dip (s.weights.get! j) price.abs (bounds.at j + -.point (ball.centre.get! j))⟧) fun j
        m => by
      have centre := Interval.Has.point (K := K) (ball.centre.get! j)
      have := (centre.leastProduct (s.weights.get! j)).add
        (ball.dip_below (s.weights.get! j) price.abs ((hold.at j).add centre.neg))
          (terms j (List.mem_range.1 m))
      rw [ofFloat_abs, ← Lean.Grind.Ring.sub_eq_add_neg] at this
      clear terms total paid radius finite centre; grind
  rw [sumOf_neg, sumOf_mul] at each
  have := scale_le (abs_nonneg ⟦price⟧) inside
  clear terms paid radius finite
  simp only [Combination.pay] at total ⊢
  grind

end TorchLean
