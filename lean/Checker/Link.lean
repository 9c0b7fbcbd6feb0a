import Checker.Plane
import Checker.Sum

/-! # From the bounds of a node's operands to its own, and to its link with them -/

namespace TorchLean

/-- How a node follows from earlier ones. Any but `unknown` also says that it is safe. -/
inductive Link
  | unknown
  | given
  | one
  /-- It is within `slack` of the exact sum. -/
  | row (parts : List Part) (slack scale : Float)
  /-- It is within `slack` of the exact op, whose operands are in `x` and `y`. -/
  | planes (op : Op) (x y : Interval) (slack : Float) (below above : Plane)

def Link.isKnown : Link → Bool
  | unknown => false
  | _ => true

def Op.link (op : Op) (curves : Curves) (x y : Interval) (slack : Float) : Link :=
  .planes op x y slack (op.plane curves x y slack false unknown)
    (op.plane curves x y slack true unknown)

@[inline] def Format.error (f : Format) (size : Float) : Float :=
  if isZero f.relative && isZero f.absolute then zero else f.relative.abs *↑ size +↑ f.absolute.abs

def Node.estimate (curves : @& Curves) (bounds : @& Bounds) : @& Node → Interval × Link
  | input => (.any, .given)
  | formula f operands => (f.range fun k => bounds.at operands[k]!, .given)
  | one => (.point TorchLean.one, .one)
  | sum f rescalings parts =>
    match totals bounds parts with
    | none => (.any, .unknown)
    | some t =>
      let slack := t.envelope f rescalings
      if known slack then
        (if t.live = 0 then .point zero else t.range.widen slack,
          .row parts slack (t.mass +↑ t.mass *↑ epsilon))
      else (.any, .unknown)
  | op f o =>
    let (x, y) := (bounds.at o.first, bounds.at o.second)
    let image := o.image curves x y
    let slack := f.error image.size
    if atMost image.size f.limit && o.defined x f.limit
      then (image.widen slack, o.link curves x y slack)
    else (.any, .unknown)
  | budgeted a budget operands =>
    let range (f : Formula Float) := f.range fun k => bounds.at operands[k]!
    if budget.positive.all (less zero <| range · |>.low) then
      let x := bounds.at a
      let image := budget.least.foldl (fun image f => image.meet ⟨(range f).low, unknown⟩) x
      let image := budget.most.foldl (fun image f => image.meet ⟨unknown, (range f).high⟩) image
      let slack := (range budget.error).high
      (image.widen slack, (Op.copy a).link curves x x slack)
    else (.any, .unknown)

/-- Its first `k` terms have rising sources below `stop`, and weights that are not faint. -/
def Part.orderly (p : @& Part) (stop : Nat) : Nat → Bool
  | 0 => true
  | k + 1 =>
    let source := p.origin + p.offsets[k]!
    source < stop && atMost leastWeight (p.weights.get! k).abs && p.orderly source k

/-- Node `i` reads only earlier nodes. -/
def Node.admissible (i : Nat) : Node → Bool
  | input | one | formula .. => true
  | sum _ _ parts => parts.all fun p => p.orderly i p.offsets.size
  | op _ o => o.first < i && o.second < i
  | budgeted a _ _ => a < i

/-- What is known in one case of a proof. -/
structure Facts where
  bounds : Bounds
  links : Array Link

def Facts.narrow (facts : Facts) (i : Nat) (a : Interval) : Facts :=
  { facts with bounds := facts.bounds.narrow i a }

/-- Estimate a node anew. Its bounds only ever narrow, and not even that unless `narrows`. -/
def Facts.refresh (facts : Facts) (curves : @& Curves) (i : Nat) (node : @& Node) (narrows : Bool) :
    Facts :=
  let estimate := node.estimate curves facts.bounds
  let facts := if narrows then facts.narrow i estimate.1 else facts
  { facts with links := facts.links.setIfInBounds i estimate.2 }

end TorchLean
