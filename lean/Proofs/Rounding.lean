import Contract
import Proofs.Rational

/-! # What rounding does to a number -/

namespace TorchLean.Binary32

theorem tiniest_eq : tiniest * (2 ^ 149 : Nat) = 1 := by decide +kernel

theorem tiniest_pos : 0 < tiniest := by decide +kernel

theorem ulp_eq (v : Rat) : ulp v = (2 ^ droppedBits v : Nat) * tiniest := by
  simp [ulp]

theorem ulp_pos (v : Rat) : 0 < ulp v := Rat.mul_pos (Rat.pow_pos (by decide)) tiniest_pos

theorem nearest_error (q : Rat) : (nearest q - q).abs ≤ 1 / 2 := by
  have := (q + 1 / 2).floor_le
  have := (q + 1 / 2).lt_floor_add_one
  simp only [abs_le, nearest]
  split <;> push_cast at * <;> grind

theorem nearest_intCast (n : Int) : nearest n = n := by
  have h := abs_le.1 (nearest_error n)
  have : nearest n < n + 1 := Rat.intCast_lt_intCast.1 (by push_cast; grind)
  have : n < nearest n + 1 := Rat.intCast_lt_intCast.1 (by push_cast; grind)
  omega

/-- Rounding is off by at most half a unit in the last place. -/
theorem round_half_ulp (v : Rat) : (round v - v).abs ≤ ulp v / 2 := by
  have pos := ulp_pos v
  have := abs_mul_le (nearest_error (v / ulp v)) (abs_le (a := ulp v) (b := ulp v) |>.2 (by grind))
  have cancel := Rat.div_mul_cancel (a := v) (b := ulp v) (by grind)
  rw [abs_le] at *; unfold round; grind

/-- `v` has fewer than 2²⁴ units in the last place, and at least 2²³ unless it is subnormal. -/
theorem ulp_bounds (v : Rat) :
    v.abs < 2 ^ 24 * ulp v ∧ (droppedBits v = 0 ∨ 2 ^ 23 * ulp v ≤ v.abs) := by
  have pos := tiniest_pos
  have cancel := Rat.div_mul_cancel (a := v.abs) (b := tiniest) (by grind)
  have ⟨below, above⟩ := floor_toNat (q := v.abs / tiniest) <|
    Rat.le_of_mul_le_mul_right (c := tiniest) (by grind [Rat.abs_nonneg]) pos
  rw [ulp_eq, droppedBits]
  generalize (v.abs / tiniest).floor.toNat = n at *
  constructor
  · have : n + 1 ≤ 2 ^ 24 * 2 ^ (n.log2 - 23) := by
      rw [← Nat.pow_add]
      exact Nat.le_trans Nat.lt_log2_self (Nat.pow_le_pow_right (by decide) (by omega))
    have := Rat.mul_le_mul_of_nonneg_right (nat_le this) (Rat.le_of_lt pos)
    have := Rat.mul_lt_mul_of_pos_right above pos
    generalize 2 ^ (n.log2 - 23) = w at *
    push_cast at *; grind
  · refine (Decidable.em _).imp_right fun normal => ?_
    have : 2 ^ 23 * 2 ^ (n.log2 - 23) ≤ n := by
      rw [← Nat.pow_add, show 23 + (n.log2 - 23) = n.log2 by omega]
      exact Nat.log2_self_le (by rintro rfl; simp at normal)
    have := Rat.mul_le_mul_of_nonneg_right (Rat.le_trans (nat_le this) below) (Rat.le_of_lt pos)
    generalize 2 ^ (n.log2 - 23) = w at *
    push_cast at *; grind

/-- The standard model: a relative error of 2⁻²⁴, or an absolute one of 2⁻¹⁵⁰. -/
theorem round_error (v : Rat) : (round v - v).abs ≤ v.abs / 2 ^ 24 + tiniest / 2 := by
  have := round_half_ulp v
  have := tiniest_pos
  have := Rat.abs_nonneg (x := v)
  rcases (ulp_bounds v).2 with subnormal | _
  · have : ulp v = tiniest := by simp [ulp, subnormal]
    grind
  · grind

theorem round_multiple {v : Rat} (n : Int) (h : v = n * ulp v) : round v = v := by
  have : v / ulp v = n := by
    have := Rat.mul_div_cancel (a := n) (b := ulp v) (by grind [ulp_pos v])
    rwa [← h] at this
  rw [round, this, nearest_intCast, ← h]

@[simp] theorem round_zero : round 0 = 0 := round_multiple 0 (by simp)

/-- The significand, with its sign. It is 2²⁴ where rounding reaches the next power of two. -/
theorem significand_bounds (v : Rat) : (nearest (v / ulp v)).natAbs ≤ 2 ^ 24 := by
  have pos := ulp_pos v
  have error := abs_le.1 (nearest_error (v / ulp v))
  have : v / ulp v < 2 ^ 24 := (Rat.div_lt_iff pos).2 (by grind [ulp_bounds v, abs_bounds v])
  have : -2 ^ 24 < v / ulp v := (Rat.lt_div_iff pos).2 (by grind [ulp_bounds v, abs_bounds v])
  generalize nearest (v / ulp v) = m at *
  have : m < 16777217 := Rat.intCast_lt_intCast.1 (by push_cast; grind)
  have : -16777217 < m := Rat.intCast_lt_intCast.1 (by push_cast; grind)
  omega

theorem abs_intCast (m : Int) : (m : Rat).abs = m.natAbs := by
  rcases Int.natAbs_eq m with h | h <;> generalize m.natAbs = n at h <;> subst h
  · exact Rat.abs_of_nonneg Rat.natCast_nonneg
  · rw [Rat.intCast_neg, Rat.abs_neg]; exact Rat.abs_of_nonneg Rat.natCast_nonneg

/-- Every binary32 number is left as it is. -/
theorem round_float (m : Int) (s : Nat) (h : m.natAbs ≤ 2 ^ 24) :
    round (m * ((2 ^ s : Nat) * tiniest)) = m * ((2 ^ s : Nat) * tiniest) := by
  generalize hv : m * ((2 ^ s : Nat) * tiniest) = v
  have bits : droppedBits v = (m.natAbs * 2 ^ s).log2 - 23 := by
    have : v.abs / tiniest = ((m.natAbs * 2 ^ s : Nat) : Int) := by
      rw [← hv, abs_mul, abs_mul, abs_intCast, Rat.abs_of_nonneg Rat.natCast_nonneg,
        Rat.abs_of_nonneg (Rat.le_of_lt tiniest_pos), ← Rat.mul_assoc,
        Rat.mul_div_cancel (by grind [tiniest_pos])]
      norm_cast
    rw [droppedBits, this, Rat.floor_intCast, Int.toNat_natCast]
  have divides : 2 ^ droppedBits v ∣ m.natAbs * 2 ^ s := by
    rw [bits]
    by_cases zero : m.natAbs * 2 ^ s = 0
    · simp [zero]
    rcases Nat.lt_or_eq_of_le h with less | equal
    · have := (Nat.log2_lt (k := 24 + s) zero).2 <| by
        rw [Nat.pow_add]; exact Nat.mul_lt_mul_of_pos_right less (Nat.two_pow_pos s)
      exact Nat.dvd_mul_left_of_dvd (Nat.pow_dvd_pow 2 (by omega)) _
    · rw [equal, ← Nat.pow_add, Nat.log2_two_pow]; exact Nat.pow_dvd_pow 2 (by omega)
  have ⟨n, hn⟩ : ((2 ^ droppedBits v : Nat) : Int) ∣ m * (2 ^ s : Nat) :=
    Int.ofNat_dvd_left.2 (by rwa [Int.natAbs_mul])
  apply round_multiple n
  have := congrArg (Int.cast (R := Rat)) hn
  simp only [Rat.intCast_mul, Rat.intCast_natCast] at this
  rw [ulp_eq]; grind

@[simp] theorem round_round (v : Rat) : round (round v) = round v := by
  have := round_float _ (droppedBits v) (significand_bounds v)
  rwa [← ulp_eq] at this

end TorchLean.Binary32
