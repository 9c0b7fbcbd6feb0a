import Checker.Backward
import Checker.Effort
import Checker.Forward
import Checker.Parallel

/-! # Bounding each layer in turn -/

namespace TorchLean

/-- What stays the same throughout a region's tree. -/
structure Context where
  network : Array Node
  region : Region
  curves : Curves
  /-- These only steer the work. Each layer comes with the number of terms up to its end. -/
  layers : List (Layer × Nat)
  readers : Array (List Op)
  cone : Thunk (Array Bool)
  /-- Estimate every node anew, even where nothing has changed. -/
  thorough : Bool := false

/-- The number of terms in all. -/
def Context.cost (ctx : Context) : Nat := ctx.layers.foldl (fun _ layer => layer.2) 0

/-- A backward pass over the first `n` nodes, with `start` added, which is at most 0. -/
def Side.bound (side : Side) (ctx : @& Context) (facts : @& Facts) (n : Nat) (start : Combination) :
    Nat × Interval :=
  let s := start.addNode n one side.node (sign side.upper) (facts.bounds.at side.node)
  let least := ctx.region.least facts.bounds
      (s.toInputs ctx.curves facts side.hints ctx.region.box.size n)
  (side.node, if side.upper then ⟨unknown, -least⟩ else ⟨least, unknown⟩)

def Facts.tighten (facts : Facts) (ctx : @& Context) (n cost : Nat) (sides : List Side) : Facts :=
  if sides.isEmpty then facts else
    let blank := zeros n
    (mapInParallel cost (·.bound ctx facts n (.empty blank)) sides).foldl
      (fun facts found => facts.narrow found.1 found.2) facts

/-- Both bounds of each node that loosens a relaxation. No proof looks inside. -/
def Layer.loose (layer : Layer) (ctx : @& Context) (bounds : @& Bounds) (inCone : Bool) :
    List Side :=
  layer.size.fold (init := []) fun k _ sides =>
    let i := layer.first + k
    if (ctx.readers.getD i []).any (·.loosenedBy bounds i) && (!inCone || ctx.cone.get.getD i true)
    then ⟨i, false, {}⟩ :: ⟨i, true, {}⟩ :: sides else sides

def Layer.refresh (layer : Layer) (ctx : @& Context) (inherited : Bool) (facts : Facts) : Facts :=
  layer.size.fold (init := facts) fun k _ facts =>
    let i := layer.first + k
    if inside : i < ctx.network.size ∧ i < facts.links.size then
      if !ctx.thorough && facts.links[i].isCurrent facts.bounds inherited then facts
      else facts.refresh ctx.curves i ctx.network[i] (!inherited || !facts.links[i].isKnown)
    else facts

structure Sweep where
  facts : Facts
  forms : Array Form
  /-- No bound before this node has changed since its readers were estimated. -/
  stale : Nat

def Sweep.layer (state : Sweep) (ctx : @& Context) (visit : @& Visit) (symbols : @& Option Symbols)
    (layer : Layer) (cost : Nat) : Sweep :=
  let ⟨facts, forms, stale⟩ := state
  let n := layer.first + layer.size
  let facts := if stale < layer.first then layer.refresh ctx visit.inherited facts else facts
  let (facts, forms) := match symbols with
    | none => (facts, forms)
    | some symbols =>
      let blank := zeros symbols.nodes.size
      layer.size.fold (fun k _ state => symbols.advance blank state (layer.first + k))
        (facts, forms)
  let worthwhile := visit.backward && (layer.worthTightening || ctx.region.ball.isSome)
  let loose := if worthwhile then layer.loose ctx facts.bounds visit.inCone else []
  let claimed := visit.sides.filter fun side => layer.first ≤ side.node && side.node < n
  let same := symbols.isNone && loose.isEmpty && claimed.isEmpty
  ⟨(facts.tighten ctx n cost loose).tighten ctx n cost claimed, forms,
    if same then stale else min stale layer.first⟩

def Visit.sweep (visit : Visit) (ctx : Context) (facts : Facts) (stale : Nat) : Sweep :=
  let symbols := if visit.forward && !visit.inherited
    then some (.of facts.bounds (widestInputs facts.bounds ctx.region.box.size)) else none
  ctx.layers.foldl (init := ⟨facts, #[], if ctx.thorough then 0 else stale⟩)
    fun state (layer, cost) => state.layer ctx visit symbols layer cost

end TorchLean
