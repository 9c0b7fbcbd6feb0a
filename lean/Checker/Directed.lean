/-! # Binary64 arithmetic, rounded outward

A result that is infinite or NaN says nothing, and neither does what is computed from it.
Proved code subtracts by adding a negation, and never relies on a quotient.
-/

namespace TorchLean

def zero : Float := .ofBits 0
def one : Float := .ofBits 0x3FF0000000000000
def half : Float := .ofBits 0x3FE0000000000000
def infinity : Float := .ofBits 0x7FF0000000000000
def unknown : Float := .ofBits 0x7FF8000000000000

/-- 2⁻⁵⁰ -/
def epsilon : Float := .ofBits 0x3CD0000000000000
/-- 2⁻⁵⁰⁰, which covers any underflow. -/
def tiny : Float := .ofBits 0x20B0000000000000
/-- 2⁻⁴⁰⁰. Counting each weight as that much larger covers the underflow of its products. -/
def faint : Float := .ofBits 0x26F0000000000000
/-- 2⁻³⁴⁰. No weight of a sum is smaller. -/
def leastWeight : Float := .ofBits 0x2AB0000000000000

@[inline] def known (x : Float) : Bool := x.abs < infinity

/-- Above whatever rounds to `x`. -/
@[inline] def up (x : Float) : Float := x + (x.abs * epsilon + tiny)
@[inline] def down (x : Float) : Float := -up (-x)

@[inline] def addUp (a b : Float) : Float := up (a + b)
@[inline] def mulUp (a b : Float) : Float := up (a * b)

infixl:65 " +↑ " => addUp
infixl:70 " *↑ " => mulUp

/-- At least `n`. -/
@[noinline] def countUp (n : Nat) : Float := if n < 4000000000 then up n.toUInt64.toFloat
    else unknown

@[inline] def atMost (a b : Float) : Bool := a ≤ b && known a && known b
@[inline] def less (a b : Float) : Bool := !(b ≤ a) && known a && known b
@[inline] def isZero (x : Float) : Bool := x.abs ≤ zero

/-- The greater and the lesser, if both are known. -/
@[noinline] def greater (a b : Float) : Float := if known a && known b then max a b else unknown
@[noinline] def lesser (a b : Float) : Float := if known a && known b then min a b else unknown

/-- The better of two lower bounds, and of two upper bounds. -/
@[noinline] def higher (a b : Float) : Float := if a ≤ b || !known a then b else a
@[noinline] def lower (a b : Float) : Float := if b ≤ a || !known a then b else a

/-- A branch inside the making of a structure would put it on the heap, so this is not inlined. -/
@[noinline] def pick (first : Bool) (a b : Float) : Float := if first then a else b

/-- No proof looks inside. -/
@[noinline] def clamp (x low high : Float) : Float := min (max x low) high

end TorchLean
