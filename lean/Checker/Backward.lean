import Checker.Ball
import Checker.Certificate
import Checker.Link

/-! # The backward pass

From the last node to the first, each node's weight is traded for weights on its operands, until
only inputs are left.
-/

namespace TorchLean

/-- Add `m`, which is not negative, times a plane. -/
@[inline] def Combination.addPlane (s : Combination) (m : Float) (op : Op) (plane : Plane) :
    Combination :=
  let (a, b) := (op.first, op.second)
  (((s.reserve m plane.scale).bump m a plane.p).bump m b plane.q).pay (m *↑ plane.loss)

/-- How many of the first `count` hints are on nodes up to `i`. No proof looks inside. -/
def Sparse.upTo (hints : @& Sparse) (i : @& Nat) : (count : Nat) → Nat
  | 0 => 0
  | k + 1 => if hints.nodes[k]! ≤ i then k + 1 else hints.upTo i k

@[inline] def Sparse.last (hints : Sparse) (i : Nat) : (count : Nat) → Float
  | 0 => unknown
  | k + 1 => if hints.nodes[k]! = i then hints.values.get! k else unknown

/-- Eliminate `count` nodes, down to node `first`. The combination is passed field by field, so that
the loop allocates nothing. -/
def eliminate (curves : @& Curves) (links : @& Array Link) (slopes : @& Sparse) (first : @& Nat)
    (weights : FloatArray) (loss mass : Float) (steps hinted : Nat) : (count : Nat) → Combination
  | 0 => ⟨weights, loss, mass, steps⟩
  | k + 1 =>
    let (s, i) := (Combination.mk weights loss mass steps, first + k)
    if inside : i < links.size ∧ i < weights.size then
      let c := weights.get! i
      if isZero c then eliminate curves links slopes first weights loss mass steps hinted k else
      match links[i] with
      | .unknown | .given => s.pay unknown
      | .one =>
        let s := s.pay (-c)
        eliminate curves links slopes first s.weights s.loss s.mass s.steps hinted k
      | .row parts slack scale =>
        let s := ((s.reserve c scale).pay (c.abs *↑ slack)).addParts c parts
        eliminate curves links slopes first s.weights s.loss s.mass s.steps hinted k
      | .planes op x y slack below above =>
        let hinted := if hinted = 0 then 0 else slopes.upTo i hinted
        let hint := slopes.last i hinted
        if known hint then
          let s := s.addPlane c.abs op (op.plane curves x y slack (!(zero ≤ c)) hint)
          eliminate curves links slopes first s.weights s.loss s.mass s.steps hinted k
        else if zero ≤ c then
          let s := s.addPlane c.abs op below
          eliminate curves links slopes first s.weights s.loss s.mass s.steps hinted k
        else
          let s := s.addPlane c.abs op above
          eliminate curves links slopes first s.weights s.loss s.mass s.steps hinted k
    else s.pay unknown

/-- Take a multiplier's term out, and bound it by its node's interval. That is how splits are
used. -/
def Combination.spend (s : Combination) (bounds : @& Bounds) (n : Nat) (multipliers : @& Sparse) :
    Combination :=
  multipliers.nodes.size.fold (init := s) fun k _ s =>
    let (j, β) := (multipliers.nodes[k], multipliers.values.get! k)
    if j < n then (s.addNode n β j (-one) (bounds.at j)).pay (-leastProduct β (bounds.at j)) else s

/-- From a combination of the first `n` nodes to one of the `inputs`. -/
def Combination.toInputs (s : Combination) (curves : Curves) (facts : Facts) (hints : Hints)
    (inputs n : Nat) : Combination :=
  if inputs ≤ n then
    let s := s.spend facts.bounds n hints.multipliers
    eliminate curves facts.links hints.slopes inputs s.weights s.loss s.mass s.steps
      hints.slopes.nodes.size (n - inputs)
  else s.pay unknown

def Region.least (r : @& Region) (bounds : @& Bounds) (s : Combination) : Float :=
  let inBox := s.least r.box.size bounds.at
  match r.ball with
  | some ball => if ball.centre.size = r.box.size then higher inBox (ball.least bounds s) else inBox
  | none => inBox

/-- Where the combination's quantity is at most 0 and its least value is `least`, input `j` is
here. -/
def Combination.clip (s : Combination) (bounds : Bounds) (least : Float) (j : Nat) : Interval :=
  let w := s.weights.get! j
  let furthest := Interval.point (leastProduct w (bounds.at j)) + -.point least
  let edge := furthest * (Interval.point w).inv
  -- Out to a 64th of the side, so that programs that round differently find the same box.
  let onGrid (start stop edge : Float) :=
    start + ((edge - start) / (stop - start) * 64).ceil * ((stop - start) / 64)
  let ⟨low, high⟩ := bounds.at j
  if !known least then .any
  else if less zero w then ⟨unknown, greater edge.high (onGrid low high edge.high)⟩
  else if less w zero then ⟨lesser edge.low (onGrid high low edge.low), unknown⟩
  else .any

end TorchLean
