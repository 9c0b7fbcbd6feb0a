/-! # The float32 contract: reference operations on finite numbers, and their bits -/

namespace TorchLean.Binary32

/-! ## Binary32 rounding -/

/-- The least positive binary32 number. -/
@[irreducible] def tiniest : Rat := 1 / 2 ^ 149

/-- The greatest finite one. -/
@[irreducible] def largest : Rat := (2 ^ 24 - 1) * 2 ^ 104

/-- How many bits of a multiple of `tiniest` do not fit into 24. Subtraction stops at 0. -/
def droppedBits (v : Rat) : Nat := (v.abs / tiniest).floor.toNat.log2 - 23

/-- The distance between the binary32 numbers around `v`. -/
def ulp (v : Rat) : Rat := 2 ^ droppedBits v * tiniest

/-- The nearest integer; of two, the even one. -/
def nearest (q : Rat) : Int :=
  let n := (q + 1 / 2).floor
  if n = q + 1 / 2 ∧ n % 2 = 1 then n - 1 else n

/-- Rounding to nearest, ties to even, with subnormals. The exponent has no upper limit, so this
is IEEE 754's result wherever it is at most `largest` in magnitude. -/
def round (v : Rat) : Rat := nearest (v / ulp v) * ulp v

/-! ## Operations -/

inductive Operation
  | add (a b : Rat)
  | mul (a b : Rat)
  | div (a b : Rat)
  | fma (a b c : Rat)
  | sqrt (a : Rat)

/-- A rational that rounds as √a does: no multiple of `tiniest / 2` lies strictly between them. -/
def nearRoot (a : Rat) : Rat :=
  ((a / (tiniest / 2 * (tiniest / 2))).floor.toNat.sqrt + 1 / 2) * (tiniest / 2)

/-- What the reference rounds, once. -/
def Operation.unrounded : Operation → Rat
  | add a b => a + b
  | mul a b => a * b
  | div a b => a / b
  | fma a b c => a * b + c
  | sqrt a => nearRoot a

/-- IEEE 754 gives an infinity or NaN for the others. -/
def Operation.Defined : Operation → Prop
  | div _ b => b ≠ 0
  | sqrt a => 0 ≤ a
  | _ => True

/-- `r` is within half a unit in the last place of the true result. -/
def Operation.WithinHalfUlp (op : Operation) (r : Rat) : Prop :=
  let half := ulp op.unrounded / 2
  match op with
  | sqrt a => (r ≤ half ∨ (r - half) * (r - half) ≤ a) ∧ a < (r + half) * (r + half)
  | _ => (r - op.unrounded).abs ≤ half

/-- The bits of `v` rounded to binary32, or of an infinity. An exact 0 is +0. -/
def encode (v : Rat) : Nat :=
  (if v < 0 then 2 ^ 31 else 0) +
    min (droppedBits v * 2 ^ 23 + (nearest (v / ulp v)).natAbs) (255 * 2 ^ 23)

/-- The value of a bit pattern, unless it is an infinity or NaN. -/
def decode (bits : Nat) : Option Rat :=
  let field := bits / 2 ^ 23 % 256
  let fraction := bits % 2 ^ 23
  let steps : Nat := if field = 0 then fraction else (2 ^ 23 + fraction) * 2 ^ (field - 1)
  if field = 255 then none else some ((if bits < 2 ^ 31 then 1 else -1) * steps * tiniest)

def Operation.referenceBits (op : Operation) : Nat := encode op.unrounded

end TorchLean.Binary32
