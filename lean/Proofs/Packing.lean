/-! # The bits of a binary64 number, in Lean's model of `Float` -/

namespace TorchLean.Binary64

open Float.Model UnpackedFloat

/-- The mantissa has 53 bits, unless the number is subnormal. -/
def Canonical : UnpackedFloat → Prop
  | .finite _ m e _ => m < 2 ^ 53 ∧ -1074 ≤ e ∧ (2 ^ 52 ≤ m ∨ e = -1074)
  | _ => True

def InRange : UnpackedFloat → Prop
  | .finite _ _ e _ => e ≤ 971
  | _ => True

theorem with_implicit_bit (m : BitVec 52) : (1#1 ++ m).toNat = 2 ^ 52 + m.toNat := by
  rw [BitVec.toNat_append, ← Nat.shiftLeft_add_eq_or_of_lt m.isLt]; rfl

theorem unpack_canonical (x : Float.Model) : Canonical x.unpack ∧ InRange x.unpack := by
  simp only [Float.Model.unpack, UnpackedFloat.unpack]
  have : (unpackExponent (spec := .binary64) x.toBits.toBitVec).toNat < 2 ^ 11 := BitVec.isLt _
  have : (unpackMantissa (spec := .binary64) x.toBits.toBitVec).toNat < 2 ^ 52 := BitVec.isLt _
  have bias : Format.binary64.exponentBias = 1023 := rfl
  split
  · split <;> exact ⟨trivial, trivial⟩
  rename_i top
  have : _ ≠ 2047 := fun h => top (BitVec.eq_of_toNat_eq h)
  split
  · rename_i bottom
    have : _ = 0 := congrArg BitVec.toNat bottom
    split
    · exact ⟨trivial, trivial⟩
    · simp only [Canonical, InRange, bias]; omega
  · rename_i bottom
    have : _ ≠ 0 := fun h => bottom (BitVec.eq_of_toNat_eq h)
    have := with_implicit_bit (unpackMantissa (spec := .binary64) x.toBits.toBitVec)
    simp only [Canonical, InRange, bias]; omega

theorem unpackSign_packComponents (s : Sign) (e : BitVec 11) (m : BitVec 52) :
    Sign.ofBitVec (unpackSign (packComponents .binary64 s e m)) = s := by
  have : unpackSign (packComponents .binary64 s e m) = s.toBitVec := by
    ext i hi
    obtain rfl : i = 0 := by omega
    simp [unpackSign, packComponents]
    rw [BitVec.getLsbD_append, BitVec.getLsbD_append]; simp
  rw [this]; cases s <;> rfl

theorem unpack_pack_finite {s m e pos} (h : Canonical (.finite s m e pos)) :
    (Float.Model.pack (.finite s m e pos)).unpack =
      if e ≤ 971 then .finite s m e pos else .infinity s := by
  have bias : Format.binary64.exponentBias = 1023 := rfl
  have bits : Format.binary64.mantissaBits = 53 := rfl
  obtain ⟨small, least, normal⟩ := h
  have log : m.log2 + 1 = 53 ↔ 2 ^ 52 ≤ m := by
    have := Nat.log2_lt (n := m) (k := 52) (by omega)
    have := Nat.log2_lt (n := m) (k := 53) (by omega)
    omega
  simp only [Float.Model.unpack, Float.Model.pack, UnpackedFloat.pack, bias, bits, log]
  split
  · rw [if_neg (by omega)]; cases s <;> rfl
  rw [if_pos (c := e ≤ 971) (by omega)]
  split <;> simp only [UnpackedFloat.unpack, unpackExponent_packComponents,
    unpackMantissa_packComponents, unpackSign_packComponents, bias]
  · rw [if_neg (by simp [← BitVec.toNat_inj]; omega), if_neg (by simp [← BitVec.toNat_inj]; omega)]
    congr 1
    · rw [with_implicit_bit]; simp; omega
    · simp; omega
  · rw [if_neg (by decide), if_pos trivial, dif_neg (by simp [← BitVec.toNat_inj]; omega)]
    congr 1
    · simp; omega
    · simp; omega

theorem unpack_pack {u : UnpackedFloat} (h : Canonical u) (fits : InRange u) :
    (Float.Model.pack u).unpack = u := by
  cases u with
  | finite => exact (unpack_pack_finite h).trans (if_pos fits)
  | notANumber => rfl
  | infinity s | zero s => cases s <;> rfl

/-- Packing changes a number only by overflow. -/
theorem unpack_pack_of_finite {u : UnpackedFloat} (h : Canonical u)
    (finite : (Float.Model.pack u).unpack.isFinite) : (Float.Model.pack u).unpack = u := by
  refine unpack_pack h ?_
  cases u with
  | finite =>
    rw [unpack_pack_finite h] at finite
    split at finite
    · assumption
    · contradiction
  | _ => trivial

end TorchLean.Binary64
