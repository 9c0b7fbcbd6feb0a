import Checker.Sweep

/-! # Refuting a clause, or confining it to a smaller box -/

namespace TorchLean

/-- A constraint, and its coefficients in floats. -/
structure Row where
  constraint : Constraint
  terms : List (Nat × Around)

def Constraint.row (c : Constraint) : Row :=
  ⟨c, c.summands.map fun s => (s.source, ((Interval.ofRat s.low).hull (.ofRat s.high)).around)⟩

/-- The intervals alone exclude it. A backward pass could not show that `relu x < 0` fails. -/
def Constraint.excluded (c : Constraint) (bounds : Bounds) : Bool :=
  let least (s : Summand) :=
    let (low, high) := (exactly (bounds.at s.source).low, exactly (bounds.at s.source).high)
    min (min (s.low * low) (s.low * high)) (min (s.high * low) (s.high * high))
  c.strict && c.summands.all (fun s => known (bounds.at s.source).size) &&
    0 ≤ (c.summands.map least).sum

/-- Add `m`, which is not negative, times the constraint's sum. -/
def Combination.addRow (s : Combination) (bounds : Bounds) (n : Nat) (m : Float) (row : Row) :
    Combination :=
  row.terms.foldl (init := s) fun s (j, w) =>
    (s.addNode n m j w.centre (bounds.at j)).pay (m *↑ (w.radius *↑ (bounds.at j).size))

/-- The weighted sum of a clause's constraints. -/
def Sparse.sumOver (weights : Sparse) (clause : List Row) (bounds : Bounds) (n : Nat)
    (blank : FloatArray) : Combination :=
  weights.nodes.size.fold (init := .empty blank) fun k _ (s : Combination) =>
    match clause[weights.nodes[k]]? with
    | some row => s.addRow bounds n (weights.values.get! k).abs row
    | none => s

/-- A node, and its interval in the runs that meet the clause. -/
def Shave.apply (shave : Shave) (ctx : @& Context) (facts : @& Facts) (blank : FloatArray)
    (clause : List Row) : Nat × Interval :=
  let n := ctx.network.size
  let found := (shave.bound ctx facts n (shave.weights.sumOver clause facts.bounds n blank)).2
  (shave.node, found.hull (if shave.upper then ⟨unknown, shave.point⟩ else ⟨shave.point, unknown⟩))

/-- Intervals for the first inputs. An empty one says nothing. -/
abbrev Box := Array Interval

/-- A box for the runs in `box` that meet the clause; `none` if there are none. -/
def Refutation.apply (r : Refutation) (ctx : Context) (facts : Facts) (blank : FloatArray)
    (clause : List Row) (box : Box) : Option Box :=
  let (n, inputs) := (ctx.network.size, ctx.region.box.size)
  let s := (r.weights.sumOver clause facts.bounds n blank).toInputs ctx.curves facts r.hints inputs n
  if less zero (ctx.region.least facts.bounds s) then none
  else if r.clips then
    let least := s.least inputs facts.bounds.at
    let box : Box := .ofFn (n := inputs) fun j =>
      (box.getD j (facts.bounds.at j)).meet (s.clip facts.bounds least j)
    if box.any (·.crossed) then none else some box
  else some box

structure Clause where
  number : Nat
  rows : List Row

def Visit.confine (visit : Visit) (ctx : Context) (facts : Facts) (blank : FloatArray) (clause :
    Clause) :
    Option Box :=
  if visit.exact && clause.rows.any (·.constraint.excluded facts.bounds) then none
  else (visit.about clause.number).foldlM (fun box r => r.apply ctx facts blank clause.rows box) #[]

/-- A box that holds all of these. -/
def hullOf : List Box → Box
  | [] => #[]
  | box :: rest => rest.foldl (.zipWith Interval.hull) box

end TorchLean
