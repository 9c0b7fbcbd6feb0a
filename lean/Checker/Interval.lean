import Spec
import Checker.Directed

/-! # Intervals. Either end may be unknown. -/

namespace TorchLean

structure Interval where
  (low high : Float)

@[inline] def addDown (a b : Float) : Float := -(-a +↑ -b)

infixl:65 " +↓ " => addDown

/-- At least each product of one of `a`, `b` and one of `c`, `d`. -/
def topCorner (a b c d : Float) : Float :=
  if known (a * c + a * d + (b * c + b * d)) then
    up (max (max (a * c) (a * d)) (max (b * c) (b * d)))
  else unknown

namespace Interval

def any : Interval := ⟨unknown, unknown⟩

instance : Inhabited Interval := ⟨any⟩

@[inline] def point (x : Float) : Interval := ⟨x, x⟩
@[inline] def neg (a : Interval) : Interval := ⟨-a.high, -a.low⟩
@[inline] def add (a b : Interval) : Interval := ⟨a.low +↓ b.low, a.high +↑ b.high⟩

@[inline] def mul (a b : Interval) : Interval :=
  ⟨-topCorner (-a.low) (-a.high) b.low b.high, topCorner a.low a.high b.low b.high⟩

@[always_inline] instance : Neg Interval := ⟨neg⟩
@[always_inline] instance : Add Interval := ⟨add⟩
@[always_inline] instance : Mul Interval := ⟨mul⟩

@[inline] def signed (negated : Bool) (a : Interval) : Interval :=
  ⟨pick negated (-a.high) a.low, pick negated (-a.low) a.high⟩

@[inline] def meet (a b : Interval) : Interval := ⟨higher a.low b.low, lower a.high b.high⟩
@[inline] def hull (a b : Interval) : Interval := ⟨lesser a.low b.low, greater a.high b.high⟩
@[inline] def larger (a b : Interval) : Interval := ⟨higher a.low b.low, greater a.high b.high⟩

/-- At least the magnitude. -/
@[inline] def size (a : Interval) : Float := greater (-a.low) a.high

@[inline] def crossed (a : Interval) : Bool := less a.high a.low

/-- An error of 0 leaves it as it is, so that a 0 stays one. -/
@[inline] def widen (a : Interval) (error : Float) : Interval :=
  if isZero error then a else a + ⟨-error, error⟩

/-- The quotients are guesses, which are multiplied back. -/
def invPositive (a : Interval) : Interval :=
  let guess : Interval := ⟨down (down (down (one / a.high))), up (up (up (one / a.low)))⟩
  if less zero a.low && atMost (point guess.low * a).high one &&
    atMost one (point guess.high * a).low
  then guess else any

def inv (a : Interval) : Interval := if a.high < zero then -invPositive (-a) else invPositive a

/-- About `q`. No proof looks inside. -/
def estimate (q : Rat) : Float :=
  let excess := max q.num.natAbs.log2 q.den.log2 - 1000
  Float.ofInt (q.num >>> excess) / Float.ofNat (q.den >>> excess)

def ofRat (q : Rat) : Interval :=
  let guess := estimate q
  let (low, high) := if exactly guess = q then (guess, guess) else (down guess, up guess)
  if exactly low ≤ q ∧ q ≤ exactly high then ⟨low, high⟩ else any

/-- At most `slope * h + bend * h²`, for `h` in `span`. -/
def dip (slope : Interval) (bend : Float) (span : Interval) : Float :=
  if less zero bend then
    -- The tangent at any point is below the parabola.
    let vertex := point (clamp (-slope.low / (bend + bend)) span.low span.high)
    let rise := point bend * vertex
    ((slope + (rise + rise)) * span + -(rise * vertex)).low
  else (span * (slope + point bend * span)).low

end Interval

/-- A value is within `radius` of `centre`, if both are known. -/
structure Around where
  (centre radius : Float)

@[inline] def Interval.around (a : Interval) : Around :=
  let centre := a.low * half + a.high * half
  ⟨centre, greater (a.high +↑ -centre) (centre +↑ -a.low)⟩

/-- Of an error budget, or of a range. -/
def Formula.range (x : Nat → Interval) : Formula Float → Interval
  | const c => .point c
  | var k => x k
  | add a b => a.range x + b.range x
  | mul a b => a.range x * b.range x
  | neg a => -a.range x
  | inv a => (a.range x).inv
  | max a b => (a.range x).larger (b.range x)
  | ifPositive test a b =>
    let test := test.range x
    if atMost test.high zero then b.range x
    else if less zero test.low then a.range x else (a.range x).hull (b.range x)
  | of outer inner => let inner := inner.range x; outer.range fun _ => inner

end TorchLean
