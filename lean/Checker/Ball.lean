import Checker.Bounds
import Checker.Combination

/-! # The least value of a combination over a ball

For any price μ ≥ 0, adding μ · (the cost of all offsets from the centre, less that of the radius)
raises nothing within the ball. The sum is then bounded input by input, over the box.
-/

namespace TorchLean

/-- At most `w * h + price * cost h`, for `h` in `span`. -/
def Ball.dip (ball : Ball) (w price : Float) (span : Interval) : Float :=
  if ball.euclidean then (Interval.point w).dip price span else
    lesser ((Interval.point w + .point price) * ⟨zero, span.high⟩).low
      ((Interval.point w + -.point price) * ⟨span.low, zero⟩).low

/-- About the best one. No proof looks inside. -/
def Ball.price (ball : Ball) (bounds : Bounds) (weights : FloatArray) : Float :=
  let moves : Array Interval := .ofFn (n := ball.centre.size) fun j =>
    let (w, centre, x) := (weights.get! j, ball.centre.get! j, bounds.at j)
    ⟨w.abs, max zero (if zero < w then centre - x.low else x.high - centre)⟩
  let (weight, room) := (Interval.low, Interval.high)
  if ball.euclidean then
    -- An input moves by its weight over `t`, or by all its room.
    let improve (t : Float) :=
      let free := moves.foldl (init := zero) fun sum m =>
        if weight m < t * room m then sum + weight m * weight m else sum
      let spent := moves.foldl (init := zero) fun sum m =>
        if weight m < t * room m then sum else sum + room m * room m
      min t (free / max tiny (ball.radius * ball.radius - spent)).sqrt
    Nat.repeat improve 5 1e100 / 2
  else
    let step (state : Float × Float) m :=
      if state.1 < ball.radius then (state.1 + room m, weight m) else state
    let (spent, last) := (moves.qsort fun a b => weight b < weight a).foldl step (zero, zero)
    if spent < ball.radius then zero else last

def Ball.least (ball : Ball) (bounds : Bounds) (s : Combination) : Float :=
  let price := (ball.price bounds s.weights).abs
  let radius := if ball.euclidean then ball.radius *↑ ball.radius else ball.radius.abs
  (s.pay (price *↑ radius)).total ball.centre.size fun j w =>
    let centre := Interval.point (ball.centre.get! j)
    leastProduct w centre +↓ ball.dip w price (bounds.at j + -centre)

end TorchLean
