import Checker.Row

/-! # From the facts about a node's operands to facts about the node -/

namespace TorchLean

inductive Step
  | given
  | linear (row : Row)
  | relu (a : Nat)
  | max (row : Row) (a b : Nat)

/-- `max a b` is bounded as `a + relu (b - a)`. That ReLU is node `excess`. -/
def maxTerms (a excess : Nat) : List Term := [⟨1, 0, a⟩, ⟨1, 0, excess⟩]

/-- Node `i` reads only earlier nodes, and `excess` is what it should be. -/
def Node.admissible (network : Array Node) (i excess : Nat) : Node → Bool
  | one | input _ => true
  | sum terms | exact terms => TorchLean.admissible i terms
  | relu a => a < i
  | max a b => b < i && TorchLean.admissible i (maxTerms a excess) &&
    match network[excess]? with
    | some (.relu gap) => network[gap]? = some (.exact [⟨1, 0, b⟩, ⟨-1, 0, a⟩])
    | _ => false

def Step.of (p : Precision) (arithmetic : Arithmetic) (excess : Nat) : Node → Step
  | .one | .input _ => given
  | .sum terms => linear (.of p terms (arithmetic = .float32))
  | .exact terms => linear (.of p terms false)
  | .relu a => relu a
  | .max a b => max (.of p (maxTerms a excess) false) a b

/-- A constant line, which holds more bits of the bound than `Fact.floor` can use. -/
def Estimate.flat (p : Precision) (lower : Int) : Estimate :=
  { lower, line := { divisor := p.weight, edges := plusConstant p (p.weight * lower) [] } }

def Estimate.atLeast (e : Estimate) (lower : Int) : Estimate :=
  { e with lower := max e.lower lower }

/-- The slope above a ReLU on [-below, above], as a fraction. No proof looks inside. -/
def chord (p : Precision) (below above : Nat) : Nat × Nat :=
  if above = 0 then (0, 0) else if below = 0 then (1, 1)
  else (p.weight * above / (above + below), p.weight)

/-- The default slope below it, as in docs/certificates.md. No proof looks inside. -/
def ramp (below above : Nat) : Nat :=
  128 * fullSlope * above / (above + below) - 127 * (fullSlope / 2)

def reluEstimates (p : Precision) (facts : Facts) (a : Nat) : Estimate × Estimate :=
  let plus := facts.at (slot a)
  let minus := facts.at (slot a true)
  let (rise, divisor) := chord p plus.loss minus.loss
  let rise := min rise divisor
  let intercept : Nat := max (rise * plus.loss) ((divisor - rise) * minus.loss)
  ({ lower := plus.gain
     line := ⟨1, Edge.cons (slot a) 1 [], ramp plus.loss minus.loss⟩ },
   { lower := -minus.loss
     line := { divisor, edges := plusConstant p (-intercept) (Edge.cons (slot a true) rise []) } })

/-- For the node's two slots. `own` are their lower bounds, which only a given node needs. -/
def Step.estimates (p : Precision) (facts : Facts) (own : Int × Int) (prune : Bool) :
    Step → Estimate × Estimate
  | given => (.flat p own.1, .flat p own.2)
  | linear row => row.estimates p facts prune
  | relu a => reluEstimates p facts a
  | max row a b =>
    let (plus, minus) := row.estimates p facts
    let lower s := (facts.at s).lower
    (plus.atLeast (Max.max (lower (slot a)) (lower (slot b))),
     minus.atLeast (min (lower (slot a true)) (lower (slot b true))))

def Step.staysFinite (p : Precision) (facts : Facts) : Step → Bool
  | linear row => !row.rounds || row.staysFinite p facts
  | _ => true

def Facts.recordNode (facts : Facts) (p : Precision) (i : Nat) (e : Estimate × Estimate) : Facts :=
  (facts.record p (slot i) e.1).record p (slot i true) e.2

/-- The box, rounded outward to fixed point. -/
def Region.ends (r : Region) (p : Precision) : Node → Int × Int
  | .input k => ((p.unit * r.lower k).floor, (p.unit * -r.upper k).floor)
  | _ => (p.unit, -p.unit)

/-- Interval arithmetic over a region's box. -/
def Facts.initial (p : Precision) (network : Array Node) (steps : Array Step) (r : Region) :
    Facts :=
  (List.range steps.size).foldl (init := .replicate (slot steps.size) default) fun facts i =>
    facts.recordNode p i <|
      (steps.getD i .given).estimates p facts (r.ends p (network.getD i .one)) false

/-- Estimate node `i` anew, and keep its old bounds where they are better. -/
def Facts.refresh (facts : Facts) (p : Precision) (steps : Array Step) (prune : Bool) (i : Nat) :
    Facts :=
  match steps[i]? with
  | none => facts
  | some step =>
    let own := ((facts.at (slot i)).lower, (facts.at (slot i true)).lower)
    let (plus, minus) := step.estimates p facts own prune
    facts.recordNode p i (plus.atLeast own.1, minus.atLeast own.2)

end TorchLean
