import Proofs.Rounding

/-! # The half-ulp bound of the reference, and of whatever has its bits -/

namespace TorchLean.Binary32

theorem square_le {a b : Rat} (ha : 0 ≤ a) (h : a ≤ b) : a * a ≤ b * b :=
  Rat.le_trans (Rat.mul_le_mul_of_nonneg_left h ha)
    (Rat.mul_le_mul_of_nonneg_right h (Rat.le_trans ha h))

/-- The root lies in a cell of the grid, and the ends of the half-ulp interval lie on the grid. -/
theorem sqrt_half_ulp {a : Rat} (nonneg : 0 ≤ a) :
    (Operation.sqrt a).WithinHalfUlp (round (nearRoot a)) := by
  have error := abs_le.1 (round_half_ulp (nearRoot a))
  simp only [Operation.WithinHalfUlp, Operation.unrounded]
  obtain ⟨g, pos, grid⟩ : ∃ g, 0 < g ∧ g = tiniest / 2 := ⟨_, by grind [tiniest_pos], rfl⟩
  obtain ⟨s, root, below, above⟩ : ∃ s : Nat, nearRoot a = (s + 1 / 2) * g ∧
      s * g * (s * g) ≤ a ∧ a < (s + 1) * g * ((s + 1) * g) := by
    have area := Rat.mul_pos pos pos
    have cancel := Rat.div_mul_cancel (a := a) (b := g * g) (by grind)
    have ⟨low, high⟩ := floor_toNat (q := a / (g * g)) <|
      Rat.le_of_mul_le_mul_right (c := g * g) (by grind) area
    refine ⟨(a / (g * g)).floor.toNat.sqrt, by rw [grid]; rfl, ?_⟩
    generalize (a / (g * g)).floor.toNat = n at *
    have low := Rat.mul_le_mul_of_nonneg_right
      (Rat.le_trans (nat_le n.sqrt_le) low) (Rat.le_of_lt area)
    have next := Rat.mul_le_mul_of_nonneg_right
      (nat_le (show n + 1 ≤ (n.sqrt + 1) * (n.sqrt + 1) from n.lt_succ_sqrt)) (Rat.le_of_lt area)
    have high := Rat.mul_lt_mul_of_pos_right high area
    rw [cancel] at low high; clear error grid cancel
    push_cast at low next; grind
  obtain ⟨lo, hi, first, last⟩ : ∃ lo hi : Int, round (nearRoot a) - ulp (nearRoot a) / 2 = lo * g ∧
      round (nearRoot a) + ulp (nearRoot a) / 2 = hi * g := by
    rw [round]
    generalize nearest _ = m
    rw [ulp_eq]
    generalize 2 ^ droppedBits _ = w
    exact ⟨(2 * m - 1) * w, (2 * m + 1) * w, by push_cast; grind⟩
  clear grid
  have : (lo : Rat) ≤ s + 1 / 2 := Rat.le_of_mul_le_mul_right (by grind) pos
  have : s + 1 / 2 ≤ (hi : Rat) := Rat.le_of_mul_le_mul_right (by grind) pos
  have : lo < s + 1 := Rat.intCast_lt_intCast.1 (by push_cast; grind)
  have : s < hi := Rat.intCast_lt_intCast.1 (by push_cast; grind)
  have low := Rat.mul_le_mul_of_nonneg_right (int_le (show lo ≤ s by omega)) (Rat.le_of_lt pos)
  have high := Rat.mul_le_mul_of_nonneg_right (int_le (show s + 1 ≤ hi by omega)) (Rat.le_of_lt pos)
  push_cast at low high
  rw [first, last]
  constructor
  · rcases Rat.le_total (a := lo * g) (b := 0) with sign | sign
    · left; grind
    · exact .inr (Rat.le_trans (square_le sign low) below)
  · have := square_le (Rat.mul_nonneg (by grind [Rat.natCast_nonneg]) (Rat.le_of_lt pos)) high
    exact Std.lt_of_lt_of_le above this

/-- Add, multiply, divide, fused multiply-add and square root are off by half an ulp at most. -/
theorem reference_half_ulp (op : Operation) (defined : op.Defined) :
    op.WithinHalfUlp (round op.unrounded) := by
  cases op with
  | sqrt a => exact sqrt_half_ulp defined
  | _ => exact round_half_ulp _

/-- The significand has the sign of the number, and 24 bits unless it is subnormal. -/
theorem significand_shape (v : Rat) :
    let m := nearest (v / ulp v)
    (if v < 0 then m ≤ 0 else 0 ≤ m) ∧ (droppedBits v = 0 ∨ 2 ^ 23 ≤ m.natAbs) := by
  have pos := ulp_pos v
  have error := abs_le.1 (nearest_error (v / ulp v))
  have cancel := Rat.div_mul_cancel (a := v) (b := ulp v) (by grind)
  generalize v / ulp v = q at *
  generalize nearest q = m at *
  have above (k : Int) (h : k * ulp v ≤ v) : k ≤ m := by
    have : k ≤ q := Rat.le_of_mul_le_mul_right (by grind) pos
    have : k < m + 1 := Rat.intCast_lt_intCast.1 (by push_cast; grind)
    omega
  have below (k : Int) (h : v ≤ k * ulp v) : m ≤ k := by
    have : q ≤ k := Rat.le_of_mul_le_mul_right (by grind) pos
    have : m < k + 1 := Rat.intCast_lt_intCast.1 (by push_cast; grind)
    omega
  refine ⟨?_, (ulp_bounds v).2.imp_right fun normal => ?_⟩
  · split
    · exact below 0 (by simp; grind)
    · exact above 0 (by simp; grind)
  · unfold Rat.abs at normal; split at normal
    · have := above 8388608 (by clear above below; push_cast; grind); omega
    · have := below (-8388608) (by clear above below; push_cast; grind); omega

theorem decode_encode {v r : Rat} (finite : decode (encode v) = some r) : r = round v := by
  have ⟨sign, normal⟩ := significand_shape v
  have small := significand_bounds v
  rw [encode] at finite; rw [round]
  generalize nearest (v / ulp v) = m at *
  rw [ulp_eq]
  generalize droppedBits v = s at *
  generalize hb : (if v < 0 then 2 ^ 31 else 0) + min (s * 2 ^ 23 + m.natAbs) (255 * 2 ^ 23) = bits
    at finite
  simp only [decode] at finite
  split at finite
  · contradiction
  have low : bits % 2 ^ 31 = s * 2 ^ 23 + m.natAbs := by split at hb <;> omega
  have steps : (if bits / 2 ^ 23 % 256 = 0 then bits % 2 ^ 23
      else (2 ^ 23 + bits % 2 ^ 23) * 2 ^ (bits / 2 ^ 23 % 256 - 1)) = m.natAbs * 2 ^ s := by
    clear hb finite sign
    split
    · obtain rfl : s = 0 := by omega
      omega
    by_cases carry : m.natAbs = 2 ^ 24
    · rw [show bits / 2 ^ 23 % 256 - 1 = s + 1 by omega, Nat.pow_succ 2 s, carry,
        show bits % 2 ^ 23 = 0 by omega]
      omega
    · rw [show bits / 2 ^ 23 % 256 - 1 = s by omega,
        show 2 ^ 23 + bits % 2 ^ 23 = m.natAbs by omega]
  rw [steps, Option.some.injEq] at finite
  generalize 2 ^ s = w at finite
  clear steps low
  subst finite
  by_cases negative : v < 0 <;> simp only [negative, if_true, if_false] at hb sign
  · obtain ⟨n, rfl⟩ := Int.exists_eq_neg_ofNat sign
    rw [if_neg (by omega), Int.natAbs_neg, Int.natAbs_natCast]; push_cast; clear hb; grind
  · obtain ⟨n, rfl⟩ := Int.eq_ofNat_of_zero_le sign
    rw [if_pos (by omega), Int.natAbs_natCast]; push_cast; clear hb; grind

/-- A finite native result with the reference's bits, or the other zero's, inherits the bound. -/
theorem native_half_ulp (op : Operation) (defined : op.Defined) (bits : Nat) (r : Rat)
    (same : decode bits = decode op.referenceBits) (finite : decode bits = some r) :
    op.WithinHalfUlp r :=
  decode_encode (same ▸ finite) ▸ reference_half_ulp op defined

end TorchLean.Binary32
