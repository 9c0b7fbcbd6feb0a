/-! # Arithmetic on rationals that Lean's core does not state -/

namespace TorchLean.Binary32

theorem abs_le {a b : Rat} : a.abs ≤ b ↔ -b ≤ a ∧ a ≤ b := by
  unfold Rat.abs; grind

theorem abs_bounds (a : Rat) : -a.abs ≤ a ∧ a ≤ a.abs := abs_le.1 Rat.le_refl

theorem abs_mul (a b : Rat) : (a * b).abs = a.abs * b.abs := by
  have := Rat.mul_nonneg (Rat.abs_nonneg (x := a)) (Rat.abs_nonneg (x := b))
  have : a * b = a.abs * b.abs ∨ a * b = -(a.abs * b.abs) := by unfold Rat.abs; grind
  generalize a * b = c, a.abs * b.abs = d at *
  unfold Rat.abs; grind

theorem abs_mul_le {a b c d : Rat} (ha : a.abs ≤ c) (hb : b.abs ≤ d) : (a * b).abs ≤ c * d := by
  rw [abs_mul]
  exact Rat.le_trans (Rat.mul_le_mul_of_nonneg_right ha Rat.abs_nonneg)
    (Rat.mul_le_mul_of_nonneg_left hb (Rat.le_trans Rat.abs_nonneg ha))

theorem nat_le {a b : Nat} (h : a ≤ b) : (a : Rat) ≤ b := Rat.natCast_le_natCast.2 h

theorem int_le {a b : Int} (h : a ≤ b) : (a : Rat) ≤ b := Rat.intCast_le_intCast.2 h

attribute [norm_cast] Rat.intCast_natCast

theorem floor_toNat {q : Rat} (h : 0 ≤ q) : q.floor.toNat ≤ q ∧ q < q.floor.toNat + 1 := by
  have same : (q.floor.toNat : Rat) = q.floor := by
    exact_mod_cast Int.toNat_of_nonneg (Rat.le_floor_iff.2 h)
  have := q.floor_le
  have := q.lt_floor_add_one
  push_cast at this; grind

end TorchLean.Binary32
