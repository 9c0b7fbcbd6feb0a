import Checker.Certificate
import Checker.Link

/-! # Which nodes are worth work

These choices follow the Python checker's, since a tighter bound changes later default slopes and
can lose a leaf. Any would be sound, so no proof looks inside.
-/

namespace TorchLean

/-- 2⁻⁹⁰ -/
def negligible : Float := .ofBits 0x3A50000000000000

def Interval.wide (x : Interval) : Bool := !(x.high - x.low ≤ x.size / 4096 + negligible)

/-- Tighter bounds on node `i` would improve the op's planes. -/
def Op.loosenedBy (bounds : @& Bounds) (i : Nat) : @& Op → Bool :=
  let x := bounds.at i
  fun
  | copy _ => false
  | relu _ => x.low < -negligible && negligible < x.high
  | gate _ switch => if switch = i && x.low == 0 then 8.673617379884035e-19 < x.high
    else x.low < 0 && 0 < x.high
  | product a b => (bounds.at a).wide && (bounds.at b).wide
  | curve .. => x.wide
  | stairs kind _ => (kind.image x).low < (kind.image x).high

/-- For each node, the nonlinear ops that read it. -/
def readers (network : Array Node) : Array (List Op) :=
  network.foldl (init := .replicate network.size []) fun found node =>
    match node with
    | .op _ (.copy _) => found
    | .op _ op =>
      let found := found.modify op.first (op :: ·)
      if op.first = op.second then found else found.modify op.second (op :: ·)
    | _ => found

/-- The nodes that some constraint depends on. -/
def Claim.cone (claim : Claim) : Array Bool := Id.run do
  let mut reached := Array.replicate claim.network.size false
  for region in claim.regions do
    for constraint in region.clauses.flatten do
      for summand in constraint.summands do
        reached := reached.setIfInBounds summand.source true
  for i in (List.range claim.network.size).reverse do
    if reached[i]! then
      match claim.network.getD i .input with
      | .sum _ _ parts =>
        for p in parts do
          reached := p.offsets.foldl (fun found k => found.setIfInBounds (p.origin + k) true)
            reached
      | .op _ op => reached := (reached.setIfInBounds op.first true).setIfInBounds op.second true
      | .budgeted a _ _ => reached := reached.setIfInBounds a true
      | _ => pure ()
  return reached

def Interval.same (a b : Interval) : Bool := a.low == b.low && a.high == b.high

/-- Estimating the node anew would change nothing that matters. -/
def Link.isCurrent (bounds : @& Bounds) (inherited : Bool) : @& Link → Bool
  | .unknown => false
  | .one => true
  | .given | .row .. | .planes (.copy _) .. => inherited
  | .planes op x y .. => x.same (bounds.at op.first) && y.same (bounds.at op.second)

/-- Those of one clause. -/
def Visit.about (visit : Visit) (clause : Nat) : List Refutation :=
  let all := visit.refutations
  let countBelow limit := (List.range (all.size.log2 + 1)).foldr (init := 0) fun bit count =>
    if all[count + 2 ^ bit - 1]?.any (·.clause < limit) then count + 2 ^ bit else count
  (all.extract (countBelow clause) (countBelow (clause + 1))).toList

end TorchLean
