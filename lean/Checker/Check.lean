import Checker.Backward
import Checker.Certificate
import Checker.Step

/-! # Replaying a certificate -/

namespace TorchLean

/-- `lowest`, with a certificate's hints. -/
def Hints.lowest (hints : Hints) (p : Precision) (facts : Facts) (n : Nat) (objective : List Edge) :
    Int :=
  TorchLean.lowest p facts n objective
    (hints.slopes.map fun (node, weight) => { slot := slot node, weight })
    (hints.multipliers.map fun (node, β) =>
      { slot := slot node (β < 0), weight := (β.abs * p.objective).floor.toNat })

/-- A slot's lower bound from a backward pass over the first `n` nodes. -/
def Side.bound (side : Side) (p : Precision) (facts : Facts) (n : Nat) : Option (Nat × Int) :=
  let s := slot side.node side.upper
  if side.node < n ∧ 0 < p.objective then
    some (s, side.hints.lowest p facts n [{ slot := s, weight := p.objective }] / p.objective)
  else none

def Facts.tighten (facts : Facts) (p : Precision) (n : Nat) (sides : List Side) : Facts :=
  (sides.filterMap (·.bound p facts n)).foldl (fun facts (s, lower) => facts.narrow p s lower) facts

def Layer.nodes (layer : Layer) : List Nat := List.range' layer.first layer.size

/-- Both bounds of each node that may have either sign. No proof looks inside. -/
def Layer.loose (layer : Layer) (facts : Facts) : List Side :=
  let mixed i := 0 < (facts.at (slot i)).loss && 0 < (facts.at (slot i true)).loss
  (layer.nodes.filter mixed).flatMap fun i => [⟨i, false, {}⟩, ⟨i, true, {}⟩]

/-- Bound each layer in turn. -/
def Visit.sweep (visit : Visit) (p : Precision) (steps : Array Step) (layers : List Layer)
    (facts : Facts) : Facts :=
  layers.foldl (init := facts) fun facts layer =>
    let n := min (layer.first + layer.size) steps.size
    let facts := layer.nodes.foldl (·.refresh p steps (prune := visit.tighten)) facts
    let loose := if visit.tighten && layer.worthTightening then layer.loose facts else []
    let claimed := visit.sides.filter fun side => layer.first ≤ side.node && side.node < n
    (facts.tighten p n loose).tighten p n claimed

def Constraint.estimate (c : Constraint) (p : Precision) (facts : Facts) : Estimate :=
  ((Row.of p c.terms false).estimates p facts).1

/-- The intervals alone exclude it. A backward pass could not show that `relu x < 0` fails. -/
def Constraint.excluded (c : Constraint) (p : Precision) (facts : Facts) : Bool :=
  c.strict && 0 ≤ (c.estimate p facts).lower

/-- A form that is at most 0 wherever the constraint is met. -/
def Constraint.weighted (c : Constraint) (p : Precision) (facts : Facts) (weight : Rat) :
    List Edge :=
  let line := (c.estimate p facts).line
  let m := (weight * p.objective).floor.toNat / line.divisor
  line.edges.map fun e => { e with weight := m * e.weight }

def Refutation.refutes (r : Refutation) (p : Precision) (facts : Facts) (n : Nat)
    (clause : List Constraint) : Bool :=
  0 < r.hints.lowest p facts n ((clause.zip r.weights).flatMap fun (c, w) => c.weighted p facts w)

/-- A case of a proof: what is known in it, and what is still to be shown. -/
structure Case where
  facts : Facts
  /-- With their numbers. -/
  clauses : List (List Constraint × Nat)
  finite : Bool

def Case.after (case : Case) (p : Precision) (steps : Array Step) (layers : List Layer)
    (visit : Visit) : Case :=
  let facts := visit.sweep p steps layers case.facts
  { facts
    clauses := case.clauses.filter fun (clause, number) =>
      !visit.refutations.any fun r => r.clause == number && r.refutes p facts steps.size clause
    finite := case.finite || steps.all (·.staysFinite p facts) }

def Case.closed (case : Case) (p : Precision) (n : Nat) : Bool :=
  case.finite && case.clauses.all (·.1.any (·.excluded p case.facts)) || case.facts.crossed n

def Case.narrow (case : Case) (p : Precision) (s : Nat) (lower : Int) : Case :=
  { case with facts := case.facts.narrow p s lower }

def Tree.closes (p : Precision) (steps : Array Step) (layers : List Layer) (case : Case) :
    Tree → Bool
  | leaf visit => (case.after p steps layers visit).closed p steps.size
  | split visit node point below above =>
    let case := case.after p steps layers visit
    let cut := (p.unit * point).floor
    case.closed p steps.size ||
      below.closes p steps layers (case.narrow p (slot node true) (-cut)) &&
      above.closes p steps layers (case.narrow p (slot node) cut)

def Claim.steps (claim : Claim) (p : Precision) (excess : Nat → Nat) : Array Step :=
  claim.network.mapIdx fun i => .of p claim.arithmetic (excess i)

def Claim.admissible (claim : Claim) (excess : Nat → Nat) : Bool :=
  claim.network.toList.zipIdx.all (fun (node, i) => node.admissible claim.network i (excess i)) &&
  claim.regions.all (·.clauses.all (·.all (TorchLean.admissible claim.network.size ·.terms)))

def checkAt (p : Precision) (claim : Claim) (certificate : Certificate) : Bool :=
  let steps := claim.steps p certificate.excess
  claim.admissible certificate.excess && claim.regions.length = certificate.trees.length &&
  (claim.regions.zip certificate.trees).all fun (region, tree) =>
    tree.closes p steps certificate.layers
      { facts := .initial p claim.network steps region, clauses := region.clauses.zipIdx
        finite := false }

/-- Nearly every number fits into a machine word. -/
def fast : Precision :=
  { unit := 2 ^ 28, grain := 2 ^ 12, weight := 2 ^ 29, objective := 2 ^ 52, unit_pos := by decide }

/-- For narrow margins, and for values far from 1. -/
def fine : Precision :=
  { unit := 2 ^ 160, grain := 1, weight := 2 ^ 160, objective := 2 ^ 320
    unit_pos := Nat.two_pow_pos _ }

/-- The function that the executable calls. -/
def check (claim : Claim) (certificate : Certificate) : Bool :=
  checkAt fast claim certificate || checkAt fine claim certificate

end TorchLean
