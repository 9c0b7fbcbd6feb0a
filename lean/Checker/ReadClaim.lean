import Spec
import Checker.Words

/-! # Reading a claim, as `torchlean.lean` writes it. The theorem trusts this.

Nodes come in blocks of one kind, column by column.
-/

namespace TorchLean.Read

def format : Reader Format := do return ⟨← float, ← float, ← float⟩

/-- In reverse Polish notation. -/
def formula : Reader (Formula Float) := do
  let mut stack : List (Formula Float) := []
  for _ in [0 : ← nat] do
    stack ← match ← nat, stack with
      | 0, rest => do pure (.const (← float) :: rest)
      | 1, rest => do pure (.var (← nat) :: rest)
      | 2, b :: a :: rest => pure (.add a b :: rest)
      | 3, b :: a :: rest => pure (.mul a b :: rest)
      | 4, a :: rest => pure (.neg a :: rest)
      | 5, a :: rest => pure (.inv a :: rest)
      | 6, b :: a :: rest => pure (.max a b :: rest)
      | 7, b :: a :: test :: rest => pure (.ifPositive test a b :: rest)
      | _, _ => throw "there is no such formula"
  let [whole] := stack | throw "a formula is not one"
  return whole

def curve : Reader Curve := do
  match ← nat with
  | 0 => return .power (← rat)
  | k + 1 => among #[.exp, .log, .sigmoid, .tanh, .sin, .cos, .elu] k

def op : Reader (Nat → Nat → Op) := do
  match ← nat with
  | 0 => return fun a _ => .copy a
  | 1 => return fun a _ => .relu a
  | 2 => return .gate
  | 3 => return .product
  | 4 => let f ← curve; return fun a _ => .curve f a
  | 5 =>
    let kind ← among #[.floor, .ceiling, .nearest, .truncation, .whole] (← nat)
    return fun a _ => .stairs kind a
  | _ => throw "there is no such op"

/-- One part for each of `count` sums. Their offsets and weights are listed once. -/
def parts (count : Nat) : Reader (Array Part) := do
  let stencils ← array do let size ← nat; pair (nats size) (floats size)
  let (chosen, origins, drifts) := (← nats count, ← nats count, ← floats count)
  chosen.mapIdxM fun k number => do
    let (offsets, weights) ← among stencils number
    return { origin := origins[k]!, offsets, weights, drift := drifts.get! k }

/-- A sum of one term that is neither scaled nor rounded is a copy, whose range is exact. -/
def sum (f : Format) (rescalings : Nat) (parts : List Part) : Node :=
  match parts with
  | [p] =>
    if p.offsets.size = 1 && p.weights.get! 0 == 1 && p.drift == 0 && rescalings = 0
    then .op { f with relative := 0, absolute := 0 } (.copy (p.origin + p.offsets[0]!))
    else .sum f rescalings parts
  | _ => .sum f rescalings parts

def block : Reader (Array Node) := do
  let (kind, count) := (← nat, ← nat)
  let each (node : Nat → Node) := Array.ofFn (n := count) (node ·)
  let operands : Reader (Nat → Array Nat) := do
    let columns ← array (nats count)
    return fun k => columns.map (·[k]!)
  match kind with
  | 0 => return each fun _ => .input
  | 1 => return each fun _ => .one
  | 2 =>
    let (f, rescalings, columns) := (← format, ← nat, ← list (parts count))
    return each fun k => sum f rescalings <| columns.filterMap (·[k]?.filter (!·.offsets.isEmpty))
  | 3 =>
    let (f, op, first, second) := (← format, ← op, ← nats count, ← nats count)
    return each fun k => .op f (op first[k]! second[k]!)
  | 4 =>
    let budget : Budget := ⟨← list formula, ← list formula, ← list formula, ← formula⟩
    let (exact, operands) := (← nats count, ← operands)
    return each fun k => .budgeted exact[k]! budget (operands k)
  | 5 =>
    let (f, operands) := (← formula, ← operands)
    return each fun k => .formula f (operands k)
  | 6 =>
    let values ← floats count
    return each fun k => .formula (.const (values.get! k)) #[]
  | _ => throw "there is no such kind of node"

def constraint : Reader Constraint := do
  return { summands := ← list (do return ⟨← rat, ← rat, ← nat⟩), strict := ← bool }

def region : Reader Region := do
  let box ← array (pair float float)
  let balls ← list do return Ball.mk (← bool) (← floats box.size) (← float)
  let constraints ← array constraint
  return { box, ball := balls.head?, clauses := ← list <| list do among constraints (← nat) }

def claim : Reader Claim := do
  return { network := (← array block).flatten, regions := ← list region }

end TorchLean.Read
