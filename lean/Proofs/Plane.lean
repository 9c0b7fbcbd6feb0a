import Checker.Plane
import Proofs.Combination
import Proofs.Curve
import Proofs.Stairs

/-! # Each op is within its range, and above its planes -/

namespace TorchLean

variable {K : Type} [OrderedField K] {z : Nat → K} {a b v : K} {x y : Interval} {curves : Curves}
  {op : Op} {negated : Bool} {p q : Float}

theorem Op.image_has (hx : x.Has (z op.first)) (hy : y.Has (z op.second)) (gives : op.Gives z v) :
    (op.image curves x y).Has v := by
  cases op <;> simp only [Gives, image, first, second] at gives hx hy ⊢
  case copy => exact gives ▸ hx
  case relu => exact gives ▸ hx.larger .zero
  case gate =>
    subst gives; split
    · rename_i shut; rw [if_pos (atMost_le shut hy.2 .zero)]; exact .zero
    split
    · rename_i positive; rw [if_neg (Std.not_le.2 (less_lt positive .zero hy.1))]; exact hx
    split
    · exact Interval.Has.zero.hull_right
    · exact hx.hull_left
  case product =>
    subst gives; split
    · rename_i same; subst same
      exact (hx.mul hx).meet (b := ⟨_, _⟩)
        ⟨(Interval.Has.zero.dip Interval.Has.one.1 hx).mono (by grind), .unknown⟩
    · exact hx.mul hy
  case curve => have ⟨_, found, within⟩ := gives; exact Curves.image_has hx found within
  case stairs => have ⟨_, gives, same⟩ := gives; exact same ▸ Stairs.image_has hx gives

theorem Op.defined_of {limit} (hx : x.Has (z op.first)) (finite :
    (op.image curves x y).size.isFinite)
    (h : op.defined x limit) : op.Defined z ⟦limit⟧ := by
  cases op
  case curve =>
    exact ⟨Curves.image_defined hx (finite_neg ▸ (greater_spec K finite).1),
      atMost_le h hx.size (.self _)⟩
  all_goals trivial

theorem ofFloat_sign (negated : Bool) (a : K) : ⟦sign negated⟧ * a = signed negated a := by
  cases negated <;> simp only [sign, signed, if_true, Bool.false_eq_true, if_false, ofFloat_neg,
    ofFloat_one] <;> grind

theorem signed_zero (negated : Bool) : signed negated (0 : K) = 0 := by
  rw [← ofFloat_sign]; grind

theorem passing_below (has : x.Has a) : Below (passing negated p x) (signed negated a - ⟦p⟧ * a) :=
  (((Interval.Has.point _).add (Interval.Has.point p).neg).mul has).1.mono
    (by rw [← ofFloat_sign]; grind)

theorem blocked_below (has : x.Has a) : Below (blocked p x) (signed negated 0 - ⟦p⟧ * a) :=
  (has.leastProduct _).mono (by rw [signed_zero, ofFloat_neg]; grind)

theorem reluOffset_below (has : x.Has a) :
    Below (reluOffset negated p x) (signed negated (larger a 0) - ⟦p⟧ * a) := by
  simp only [reluOffset, Bool.and_eq_true, Bool.not_eq_true']; split
  · rename_i h
    have := at_an_end (-a) (atMost_le (K := K) h.1.2 .zero (.self p))
        (atMost_le h.2 (.self p) Interval.Has.one.1)
    have := larger_zero a
    refine Below.zero.mono ?_
    simp only [h.1.1, signed, Bool.false_eq_true, if_false]; clear h; grind
  unfold larger; split
  · rename_i sign
    exact (blocked_below (x := ⟨x.low, zero⟩) ⟨has.1, Above.zero.mono sign⟩).lesser_right
  · rename_i sign
    exact (passing_below (x := ⟨zero, x.high⟩) ⟨Below.zero.mono (Std.le_of_not_ge sign),
      has.2⟩).lesser_left

theorem gateOffset_below (hx : x.Has a) (hy : y.Has b) :
    Below (gateOffset negated p x y) (signed negated (if b ≤ 0 then 0 else a) - ⟦p⟧ * a) := by
  unfold gateOffset; split
  · rename_i shut; rw [if_pos (atMost_le shut hy.2 .zero)]; exact blocked_below hx
  split
  · rename_i positive; rw [if_neg (Std.not_le.2 (less_lt positive .zero hy.1))]
    exact passing_below hx
  split
  · exact (blocked_below hx).lesser_right
  · exact (passing_below hx).lesser_left

theorem productOffset_below {square : Bool} (hx : x.Has a) (hy : y.Has b) (same : square → a = b) :
    Below (productOffset negated square p q x y) (signed negated (a * b) - ⟦p⟧ * a - ⟦q⟧ * b) := by
  simp only [productOffset, Bool.and_eq_true, Bool.not_eq_true']; split
  · rename_i h
    refine (((Interval.Has.point p).add (.point q)).neg.dip Interval.Has.one.1 hx).mono ?_
    simp only [h.2, signed, Bool.false_eq_true, if_false, same h.1]; clear h same; grind
  · have turned := (Interval.Has.point (K := K) p).signed negated
    refine ((((hx.signed negated).add (Interval.Has.point q).neg).mul (hy.add turned.neg)).add
      (turned.mul (.point q)).neg).1.mono ?_
    clear turned same
    cases negated <;> simp only [signed, if_true, Bool.false_eq_true, if_false] <;> grind

/-- It is below `v`, where the operands are `a` and `b`. -/
def Plane.Holds (plane : Plane) (a b v : K) : Prop :=
  Above plane.loss (⟦plane.p⟧ * a + ⟦plane.q⟧ * b - v) ∧
    Cap plane.scale ((abs ⟦plane.p⟧ + ⟦faint⟧) * abs a + (abs ⟦plane.q⟧ + ⟦faint⟧) * abs b)

theorem Op.plane_holds {slack hint} {exact : K} (hx : x.Has (z op.first)) (hy : y.Has (z op.second))
    (gives : op.Gives z exact) (near : Above slack (abs (v - exact))) :
    (op.plane curves x y slack negated hint).Holds (z op.first) (z op.second) (signed negated v) :=
      by
  have make {p q offset} (below :
      Below offset (signed negated exact - ⟦p⟧ * z op.first - ⟦q⟧ * z op.second)) :
      Plane.Holds ⟨p, q, slack +↑ -offset, termScale p x +↑ termScale q y⟩ (z op.first)
        (z op.second)
        (signed negated v) := by
    refine ⟨(near.add below.neg).mono ?_, (termScale_cap hx p).add (termScale_cap hy q)⟩
    have := abs_bounds (v - exact); clear below
    cases negated <;> simp only [signed, if_true, Bool.false_eq_true, if_false] <;> grind
  have unary {p offset} (below : Below offset (signed negated exact - ⟦p⟧ * z op.first)) :=
    make (p := p) (q := zero) (below.mono (by rw [ofFloat_zero]; clear make; grind))
  cases op <;> simp only [Gives, plane, first, second] at gives hx hy make unary ⊢
  case copy => exact unary (Below.zero.mono (by rw [ofFloat_sign, gives]; clear make unary; grind))
  case relu => subst gives; exact unary (reluOffset_below hx)
  case gate => subst gives; exact unary (gateOffset_below hx hy)
  case product =>
    subst gives
    exact make (productOffset_below hx hy fun h => congrArg z (of_decide_eq_true h))
  case curve => have ⟨_, found, within⟩ := gives; exact unary (Curves.least_below hx found within)
  case stairs =>
    obtain ⟨n, gives, rfl⟩ := gives
    split
    · refine unary (((Stairs.moves_has gives).signed negated).1.mono ?_)
      simp only [← ofFloat_sign]; clear make unary; generalize (n : K) = m; grind
    · refine unary (((Stairs.image_has hx gives).signed negated).1.mono ?_)
      rw [ofFloat_zero]; clear make unary; generalize (n : K) = m; grind

end TorchLean
