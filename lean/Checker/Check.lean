import Checker.Clause

/-! # Replaying a certificate -/

namespace TorchLean

/-- A case of a proof: what is known in it, and what is still to be shown. -/
structure Case where
  facts : Facts
  clauses : List Clause
  /-- Every node is. -/
  safe : Bool
  /-- As in `Sweep`. -/
  stale : Nat

def Case.narrow (case : Case) (i : Nat) (a : Interval) : Case :=
  { case with facts := case.facts.narrow i a, stale := min case.stale i }

def Case.within (case : Case) (box : Box) : Case :=
  box.size.fold (fun j _ case => case.narrow j box[j]) case

def Case.half (case : Case) (later : Bool) : Cut → Case
  | .value i point => case.narrow i (if later then ⟨point, unknown⟩ else ⟨unknown, point⟩)
  | .clauses count =>
    { case with clauses := case.clauses.filter fun c => later == decide (count ≤ c.number) }

/-- Rows that a run must meet to refute the case. -/
def Case.given (case : Case) : List Row :=
  match case.safe, case.clauses with
  | true, [clause] => clause.rows
  | _, _ => []

/-- `facts` are the case's before it was clipped, which the hints were chosen for. -/
def Case.shaved (case : Case) (ctx : Context) (facts : Facts) (shaves : List Shave) : Case :=
  if shaves.isEmpty then case else
    let blank := zeros ctx.network.size
    (mapInParallel ctx.cost (·.apply ctx facts blank case.given) shaves).foldl
      (fun case found => case.narrow found.1 found.2) case

def Case.after (case : Case) (ctx : Context) (visit : Visit) : Case :=
  let ⟨facts, clauses, safe, stale⟩ := case
  let n := ctx.network.size
  let ⟨facts, _, stale⟩ := visit.sweep ctx facts stale
  let safe := safe || n ≤ facts.links.size && facts.links.all (·.isKnown)
  let blank := zeros n
  let cost := if visit.refutations.isEmpty then 0 else ctx.cost
  let left := (mapInParallel cost (items := clauses)
    fun clause => (visit.confine ctx facts blank clause).map (clause, ·)).filterMap id
  let case : Case := ⟨facts, left.map (·.1), safe, if visit.inherited then stale else n⟩
  -- A run that overflows need not meet any clause, so it could be clipped away.
  (if safe then case.within (hullOf (left.map (·.2))) else case).shaved ctx facts visit.shaves

/-- Before a split. -/
def Case.before (case : Case) (ctx : Context) (visit : Visit) : Case :=
  if visit.idle then case else case.after ctx visit

def Case.closed (case : Case) : Bool := case.safe &&
    case.clauses.isEmpty || case.facts.bounds.crossed

/-- For a second attempt, with lines that are closer to their curves. -/
def Context.finer (ctx : Context) : Context :=
  { ctx with curves.tolerance := 4e-12, thorough := true }

def Tree.closes (ctx : Context) (case : Case) : Tree → Bool
  | leaf visit =>
    let case := case.after ctx visit
    case.closed || (case.after ctx.finer { visit with inherited := false, exact := true }).closed
  | split visit cut _ below above =>
    let case := case.before ctx visit
    !visit.idle && case.closed ||
      below.closes ctx (case.half false cut) && above.closes ctx (case.half true cut)

/-- Say on standard error that this many more cases are done. -/
@[inline] def report (cases : Nat) (result : Bool) : Bool := dbgTrace (toString cases) fun _ =>
    result

/-- Each subtree of at most `grain` cases is one task, and only one that fails is tried again. -/
def Tree.task (ctx : Context) (grain : Nat) (case : Unit → Case) (tree : Tree) : Task Bool :=
  let whole _ := Task.spawn fun _ => report tree.size <|
    tree.closes ctx (case ()) || !ctx.curves.table.isEmpty && tree.closes ctx.finer (case ())
  match tree with
  | leaf _ => whole ()
  | split visit cut size below above =>
    if size ≤ grain then whole () else
      (Task.spawn fun _ => (case ()).before ctx visit).bind fun case =>
        if case.closed then .pure (report size true) else
          bothTrue (below.task ctx grain fun _ => case.half false cut)
            (above.task ctx grain fun _ => case.half true cut)

def Case.root (network : Array Node) (r : Region) : Case :=
  let case : Case :=
    { facts := ⟨.replicate network.size .any, network.map fun | .input => .given | _ => .unknown⟩
      clauses := r.clauses.zipIdx.map fun (clause, number) => ⟨number, clause.map (·.row)⟩
      safe := false, stale := 0 }
  case.within (r.box.map fun (low, high) => ⟨low, high⟩)

def Curves.of (network : Array Node) : Curves :=
  let used := network.foldl (init := []) fun used node =>
    match node with
    | .op _ (.curve f _) => if used.contains f then used else f :: used
    | _ => used
  ⟨used.map fun f => ⟨(f, f.bands), rfl⟩, 1e-9⟩

/-- Each with the number of terms up to its end. No proof looks inside. -/
def costs (network : Array Node) (layers : List Layer) : List (Layer × Nat) :=
  let terms i := match network.getD i .input with
    | .sum _ _ parts => parts.foldl (· + ·.offsets.size) 8
    | _ => 8
  List.reverse <| layers.foldl (init := []) fun found layer =>
    (layer, layer.size.fold (fun k _ total => total + terms (layer.first + k))
      (found.head?.elim 0 (·.2))) :: found

/-- The function that the executable calls. -/
def check (claim : Claim) (certificate : Certificate) : Bool :=
  let network := claim.network
  let shared : Context :=
    { network, region := ⟨#[], none, []⟩, curves := .of network, layers :=
      costs network certificate.layers
      readers := readers network, cone := ⟨fun _ => claim.cone⟩ }
  let grain := certificate.trees.foldl (· + ·.size) 0 / 64
  network.size.all (fun i _ => network[i].admissible i) &&
  claim.regions.length = certificate.trees.length &&
  ((claim.regions.zip certificate.trees).map fun (region, tree) =>
    tree.task { shared with region } grain fun _ => .root network region).all (·.get)

end TorchLean
