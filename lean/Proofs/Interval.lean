import Checker.Interval
import Proofs.Directed

/-! # Interval arithmetic holds the exact results -/

namespace TorchLean

variable {K : Type} [OrderedField K] {p q v : K}

theorem Below.add {a b} (ha : Below a p) (hb : Below b q) : Below (a +↓ b) (p + q) :=
  (ha.neg.add hb.neg).neg.mono (by grind)

theorem addDown_finite {a b} (h : (a +↓ b).isFinite) : a.isFinite ∧ b.isFinite := by
  have := addUp_finite (finite_neg ▸ h); rwa [finite_neg, finite_neg] at this

theorem topCorner_finite (K) [OrderedField K] {a b c d} (h : (topCorner a b c d).isFinite) :
    (a * c + a * d + (b * c + b * d)).isFinite ∧
      a.isFinite ∧ b.isFinite ∧ c.isFinite ∧ d.isFinite := by
  rw [topCorner, known_eq] at h; split at h
  · rename_i all
    have ⟨first, second⟩ := add_finite all
    have ⟨ha, hc, _⟩ := mul_spec K (add_finite first).1
    have ⟨hb, hd, _⟩ := mul_spec K (add_finite second).2
    exact ⟨all, ha, hb, hc, hd⟩
  · exact (unknown_infinite h).elim

theorem Above.topCorner {a b c d} (ends : a.isFinite → b.isFinite → c.isFinite → d.isFinite →
    v ≤ ⟦a⟧ * ⟦c⟧ ∨ v ≤ ⟦a⟧ * ⟦d⟧ ∨ v ≤ ⟦b⟧ * ⟦c⟧ ∨ v ≤ ⟦b⟧ * ⟦d⟧) : Above (topCorner a b c d) v :=
      by
  intro finite
  have ⟨all, ha, hb, hc, hd⟩ := topCorner_finite K finite
  revert finite; rw [TorchLean.topCorner, known_eq, if_pos all]
  have ⟨first, second⟩ := add_finite all
  have ⟨ac, ad⟩ := add_finite first
  have ⟨bc, bd⟩ := add_finite second
  have ⟨left, l₁, l₂⟩ := max_spec K ac ad
  have ⟨right, r₁, r₂⟩ := max_spec K bc bd
  have ⟨_, l, r⟩ := max_spec K left right
  have rises {x y top : Float} (f : (x * y).isFinite) (h : v ≤ ⟦x⟧ * ⟦y⟧)
      (order : (⟦x * y⟧ : K) ≤ ⟦top⟧) : Almost top v := fun _ => by
    have := Almost.product (K := K) x y f
    have := abs_bounds (⟦top⟧ : K)
    clear ends l₁ l₂ r₁ r₂ l r
    rcases abs_cases (⟦x * y⟧ : K) with _ | _ <;> grind
  refine Almost.up ?_
  rcases ends ha hb hc hd with h | h | h | h
  · exact rises ac h (le_trans l₁ l)
  · exact rises ad h (le_trans l₂ l)
  · exact rises bc h (le_trans r₁ r)
  · exact rises bd h (le_trans r₂ r)

def Interval.Has (a : Interval) (v : K) : Prop := Below a.low v ∧ Above a.high v

def signed (negated : Bool) (v : K) : K := if negated then -v else v

namespace Interval.Has

variable {a b : Interval}

theorem of {low high} (below : Below low v) (above : Above high v) : Interval.Has ⟨low, high⟩ v :=
  ⟨below, above⟩

theorem any : Interval.any.Has v := ⟨.unknown, .unknown⟩
theorem point (x : Float) : (point x).Has (⟦x⟧ : K) := ⟨.self x, .self x⟩
theorem zero : (Interval.point zero).Has (0 : K) := ⟨.zero, .zero⟩
theorem one : (Interval.point one).Has (1 : K) := ofFloat_one (K := K) ▸ point _
theorem same (h : a.Has p) (e : p = q) : a.Has q := e ▸ h
theorem neg (h : a.Has v) : (-a).Has (-v) := ⟨h.2.neg, h.1.neg⟩
theorem add (ha : a.Has p) (hb : b.Has q) : (a + b).Has (p + q) := ⟨ha.1.add hb.1, ha.2.add hb.2⟩
theorem meet (ha : a.Has v) (hb : b.Has v) : (a.meet b).Has v := ⟨ha.1.higher hb.1, ha.2.lower hb.2⟩
theorem hull_left (h : a.Has v) : (a.hull b).Has v := ⟨h.1.lesser_left, h.2.greater_left⟩
theorem hull_right (h : b.Has v) : (a.hull b).Has v := ⟨h.1.lesser_right, h.2.greater_right⟩

theorem signed (h : a.Has v) : ∀ negated, (a.signed negated).Has (TorchLean.signed negated v)
  | true => h.neg
  | false => h

theorem mul (ha : a.Has p) (hb : b.Has q) : (a * b).Has (p * q) := by
  constructor
  · refine (Above.topCorner (v := -(p * q)) fun fa fb fc fd => ?_).neg.mono (by grind)
    have := at_a_corner (ha.1 (finite_neg ▸ fa)) (ha.2 (finite_neg ▸ fb)) (hb.1 fc) (hb.2 fd)
    simp only [ofFloat_neg]; grind
  · refine Above.topCorner fun fa fb fc fd => ?_
    have := at_a_corner (a := -⟦a.high⟧) (x := -p) (b := -⟦a.low⟧)
      (by have := ha.2 fb; grind) (by have := ha.1 fa; grind) (hb.1 fc) (hb.2 fd)
    grind

theorem larger (ha : a.Has p) (hb : b.Has q) : (a.larger b).Has (TorchLean.larger p q) := by
  unfold TorchLean.larger; split
  · exact ⟨(ha.1.mono ‹_›).higher hb.1, hb.2.greater_right⟩
  · exact ⟨ha.1.higher (hb.1.mono (by grind)), ha.2.greater_left⟩

theorem size (h : a.Has v) : Above a.size (abs v) := by
  rcases abs_cases v with ⟨_, e⟩ | ⟨_, e⟩ <;> rw [e]
  · exact h.2.greater_right
  · exact h.1.neg.greater_left

theorem magnitude (h : a.Has v) : Interval.Has ⟨TorchLean.zero, a.size⟩ (abs v) :=
  ⟨Below.zero.mono (abs_nonneg _), h.size⟩

theorem not_crossed (h : a.Has v) : ¬ a.crossed := fun crossed => by
  have := less_lt crossed h.2 h.1; grind

theorem widen {error} (h : a.Has p) (near : Above error (abs (q - p))) : (a.widen error).Has q := by
  have := abs_bounds (q - p)
  unfold Interval.widen; split
  · rename_i none
    have ⟨finite, _⟩ := isZero_spec K none
    have := near finite
    exact h.same (by grind)
  · exact (h.add (b := ⟨-error, error⟩) (q := q - p) ⟨near.neg.mono this.1, near.mono this.2⟩).same
      (by grind)

theorem invPositive (h : a.Has v) : a.invPositive.Has v⁻¹ := by
  simp only [Interval.invPositive, Bool.and_eq_true]; split
  · rename_i checks
    have pos := less_lt checks.1.1 .zero h.1
    have low := atMost_le checks.1.2 ((point _).mul h).2 one.1
    have high := atMost_le checks.2 one.2 ((point _).mul h).1
    have sign := Std.le_of_lt (Lean.Grind.Field.IsOrdered.inv_pos_iff.2 pos)
    have low := le_scale low sign
    have high := le_scale high sign
    rw [Lean.Grind.Semiring.mul_assoc, Lean.Grind.Field.mul_inv_cancel (Std.ne_of_lt pos).symm,
      Lean.Grind.Semiring.mul_one, Lean.Grind.Semiring.one_mul] at low high
    exact ⟨fun _ => low, fun _ => high⟩
  · exact any

theorem inv (h : a.Has v) : a.inv.Has v⁻¹ := by
  unfold Interval.inv; split
  · exact h.neg.invPositive.neg.same (by rw [Lean.Grind.Field.inv_neg]; grind)
  · exact h.invPositive

theorem ofRat (r : Rat) : (Interval.ofRat r).Has (TorchLean.ofRat r : K) := by
  simp only [Interval.ofRat]
  generalize (if exactly (estimate r) = r then _ else _ : Float × Float) = ends
  split
  · rename_i h; exact ⟨fun _ => ofRat_le h.1, fun _ => ofRat_le h.2⟩
  · exact any

theorem dip {bend} {h : K} (slope : a.Has p) (bent : Below bend q) (span : b.Has h) :
    Below (dip a bend b) (p * h + q * (h * h)) := by
  simp only [Interval.dip]; split
  · rename_i convex
    generalize clamp _ _ _ = vertex
    have ⟨_, finite, pos⟩ := less_spec K convex
    have rise := (point (K := K) bend).mul (point vertex)
    refine (((slope.add (rise.add rise)).mul span).add (rise.mul (point vertex)).neg).1.mono ?_
    have := le_scale (bent finite) (square_nonneg h)
    have := mul_nonneg (a := ⟦bend⟧) (by rw [ofFloat_zero] at pos; grind)
      (square_nonneg (h - ⟦vertex⟧))
    grind
  · intro finite
    have : bend.isFinite := finite_neg ▸ (topCorner_finite K (finite_neg ▸
      (addDown_finite (topCorner_finite K (finite_neg ▸ finite)).2.2.2.1).2)).2.1
    have := le_scale (bent this) (square_nonneg h)
    exact le_trans ((span.mul (slope.add ((point bend).mul span))).1 finite) (by grind)

end Interval.Has

def Around.Has (a : Around) (v : K) : Prop := Above a.radius (abs (v - ⟦a.centre⟧))

theorem Interval.Has.around {a : Interval} (h : a.Has v) : a.around.Has v := by
  simp only [Around.Has, Interval.around]
  generalize a.low * half + a.high * half = centre
  rcases abs_cases (v - ⟦centre⟧) with ⟨_, e⟩ | ⟨_, e⟩ <;> rw [e]
  · exact (h.2.add (Below.self centre).neg).greater_left.mono (by grind)
  · exact ((Above.self centre).add h.1.neg).greater_right.mono (by grind)

theorem Formula.range_has (f : Formula Float) {x : Nat → Interval} {z : Nat → K}
    (h : ∀ k, (x k).Has (z k)) : (f.range x).Has (f.eval ofFloat z) := by
  induction f generalizing x z with
  | const c => exact .point c
  | var k => exact h k
  | add _ _ a b => exact (a h).add (b h)
  | mul _ _ a b => exact (a h).mul (b h)
  | neg _ a => exact (a h).neg
  | inv _ a => exact (a h).inv
  | max _ _ a b => exact (a h).larger (b h)
  | of _ _ outer inner => exact outer fun _ => inner h
  | ifPositive _ _ _ test a b =>
    simp only [range, eval]; split
    · rename_i shut; rw [if_pos (atMost_le shut (test h).2 .zero)]; exact b h
    split
    · rename_i positive; rw [if_neg (Std.not_le.2 (less_lt positive .zero (test h).1))]; exact a h
    split
    · exact (b h).hull_right
    · exact (a h).hull_left

end TorchLean
