import Checker.Interval

/-! # Which line to put below a curve

This follows docs/guarantees.md, "Curves", with the C library's functions. It only proposes a slope
and a point of contact, so no proof looks inside.
-/

namespace TorchLean

structure Shape where
  (value slope : Float → Float)
  /-- Where the curvature changes sign, from the given number on; and whether it is convex
  before. -/
  bends : Float → List Float × Bool
  period : Float := infinity

def Curve.shape : Curve → Shape
  | .exp => ⟨Float.exp, Float.exp, fun _ => ([], true), infinity⟩
  | .log => ⟨Float.log, (1 / ·), fun _ => ([], false), infinity⟩
  | .sigmoid => ⟨fun x => 1 / (1 + (-x).exp), logisticSlope, fun _ => ([0], true), infinity⟩
  | .tanh => ⟨Float.tanh, fun x => 4 * logisticSlope (2 * x), fun _ => ([0], true), infinity⟩
  | .sin => ⟨Float.sin, Float.cos, wave 0 true, 2 * pi⟩
  | .cos => ⟨Float.cos, (-·.sin), wave (pi / 2) false, 2 * pi⟩
  | .elu =>
    ⟨fun x => if x < 0 then x.exp - 1 else x, fun x => (min x 0).exp, fun _ => ([], true), infinity⟩
  | .power exponent =>
    let c := Interval.estimate exponent
    let odd := exponent.den = 1 && exponent.num % 2 = 1
    let bends := if odd then ([0], false) else ([], !(0 < c && c < 1))
    ⟨(·.pow c), fun x => c * x.pow (c - 1), fun _ => bends, infinity⟩
where
  pi : Float := 3.141592653589793
  logisticSlope (x : Float) := let small := (-x.abs).exp; small / ((1 + small) * (1 + small))
  wave (bend : Float) (convex : Bool) (x : Float) :=
    let passed := ((x - bend) / pi).floor
    ([bend + (passed + 1) * pi, bend + (passed + 2) * pi], convex !=
      ((passed / 2).floor * 2 == passed))

/-- Of minus the curve. -/
def Shape.negated (s : Shape) : Shape :=
  { s with value := (-s.value ·), slope := (-s.slope ·), bends := fun x => (s.bends x).map id not }

def Shape.convexPieces (s : Shape) (x : Interval) : List Interval :=
  let (bends, convex) := s.bends x.low
  let cuts := x.low :: bends.map (clamp · x.low x.high) ++ [x.high]
  (cuts.zip cuts.tail).zipIdx.filterMap fun ((start, stop), k) =>
    if convex == (k % 2 == 0) && start < stop then some ⟨start, stop⟩ else none

/-- From `good` towards `bad`, about the last point that passes the test. -/
@[specialize] def bisect (test : Float → Bool) (good bad : Float) : Nat → Float
  | 0 => good
  | n + 1 =>
    let middle := good / 2 + bad / 2
    if test middle then bisect test middle bad n else bisect test good middle n

/-- About where a line with this slope touches from below. -/
def Shape.contact (s : Shape) (x : Interval) (slope : Float) : Float :=
  let inner := (s.convexPieces x).filterMap fun piece =>
    if s.slope piece.low < slope && slope < s.slope piece.high then
      some (bisect (s.slope · < slope) piece.low piece.high 24)
    else none
  (x.high :: inner).foldl (init := x.low) fun best p =>
    if s.value p - slope * p < s.value best - slope * best then p else best

/-- The point of tangency, if there is a choice. A hint of ½ is the default. -/
def Shape.tangency (s : Shape) (x : Interval) (hint : Float) : Option Float := do
  let [piece] := s.convexPieces x | none
  let margin := (x.high - x.low) / 1024
  let (low, high) := (x.low + margin, x.high - margin)
  let (start, stop) := (clamp piece.low low high, clamp piece.high low high)
  let clears (side : Float) :=
    let height := s.value side
    fun p => decide (s.value p + s.slope p * (side - p) ≤ height)
  let first := if start == low then start else bisect (clears x.low) stop start 12
  let last := if stop == high then stop else bisect (clears x.high) start stop 12
  guard (first < last)
  let middle := clamp (x.low / 2 + x.high / 2) first last
  let shift := 2 * clamp hint 0 1 - 1
  return middle + shift * if shift < 0 then middle - first else last - middle

/-- The slope of a line below the curve, and where it touches. -/
def Shape.line (s : Shape) (x : Interval) (hint : Float) : Float × Float :=
  let width := x.high - x.low
  if s.period < width || s.period < infinity && 1048576 < x.size || !(0 < width) then
    (0, s.contact x 0)
  else if let some point := s.tangency x hint then (s.slope point, point)
  else
    let chord :=
      if width < 1e-9 * x.size then s.slope x.low else (s.value x.high - s.value x.low) / width
    (chord, s.contact x chord)

end TorchLean
