import Checker.Interval

/-! # What is known of each node's value -/

namespace TorchLean

/-- An interval, with what the inner loop of a sum reads of it. -/
structure Bound where
  (low high centre radius : Float)
  /-- Around the value and 0 together. -/
  (hullCentre hullRadius : Float)
  /-- The value may be other than 0. -/
  live : Bool

@[inline] def Bound.of (a : Interval) : Bound :=
  let own := a.around
  let hull := (a.hull (.point zero)).around
  ⟨a.low, a.high, own.centre, own.radius, hull.centre, hull.radius,
    !(isZero a.low && isZero a.high)⟩

def Bound.any : Bound := .of .any

@[inline] def Bound.range (b : Bound) : Interval := ⟨b.low, b.high⟩

/-- By node. -/
abbrev Bounds := Array Bound

@[noinline] def Bounds.low (bounds : @& Bounds) (i : @& Nat) : Float :=
  if inside : i < bounds.size then bounds[i].low else unknown

@[noinline] def Bounds.high (bounds : @& Bounds) (i : @& Nat) : Float :=
  if inside : i < bounds.size then bounds[i].high else unknown

@[inline] def Bounds.at (bounds : Bounds) (i : Nat) : Interval := ⟨bounds.low i, bounds.high i⟩

def Bounds.narrow (bounds : Bounds) (i : Nat) (a : @& Interval) : Bounds :=
  let known := bounds.at i
  if a.low ≤ known.low && known.high ≤ a.high then bounds
  else bounds.setIfInBounds i (.of (known.meet a))

/-- No run has these bounds. -/
def Bounds.crossed (bounds : Bounds) : Bool := bounds.any (·.range.crossed)

end TorchLean
