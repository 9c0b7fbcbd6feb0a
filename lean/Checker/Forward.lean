import Checker.Link

/-! # Linear bounds carried forward

Each node, and minus it, is bounded below by a linear function of a few inputs: the *symbols*.
-/

namespace TorchLean

/-- Some quantity is at least Σ weights[k] · (symbol k), less `loss`. -/
structure Form where
  weights : FloatArray
  (loss scale : Float)
  /-- It is not negative, and nothing more is known: so are both sides of a ReLU that is off. -/
  idle : Bool := false

def Form.constant (low : Float) : Form := ⟨.empty, -low, zero, isZero low⟩

@[inline] def slot (node : Nat) (negated : Bool) : Nat := node + node + negated.toNat

structure Symbols where
  nodes : Array Nat
  ranges : Array Interval

@[inline] def Symbols.range (symbols : Symbols) (k : Nat) : Interval := symbols.ranges.getD k .any

/-- Add `w` times a node, or minus that. -/
@[inline] def Combination.addForm (s : Combination) (d : Nat) (forms : Array Form) (negated : Bool)
    (w : Float) (node : Nat) : Combination :=
  let place := slot node (negated == decide (zero ≤ w))
  if inside : place < forms.size then
    let form := forms[place]
    if form.idle then s
    else if form.weights.size ≤ d then
      ((s.reserve w.abs form.scale).pay (w.abs *↑ form.loss)).update
        (addScaled form.weights w.abs · form.weights.size)
    else s.pay unknown
  else s.pay unknown

def Part.forward (p : @& Part) (d : @& Nat) (forms : @& Array Form) (negated : Bool)
    (s : Combination) :
    Nat → Combination
  | 0 => s
  | k + 1 => p.forward d forms negated
    (s.addForm d forms negated (p.weights.get! k) (p.origin + p.offsets[k]!)) k

def Link.forward (d : Nat) (forms : @& Array Form) (negated : Bool) (s : Combination) :
    @& Link → Option Combination
  | .row parts slack _ =>
    some <| parts.foldl (fun s p => p.forward d forms negated s p.offsets.size) (s.pay slack)
  | .planes (.gate ..) .. => none
  | .planes op _ _ _ below above =>
    let plane := if negated then above else below
    let add (s : Combination) w node := if isZero w then s else s.addForm d forms false w node
    some (add (add (s.pay plane.loss) plane.p op.first) plane.q op.second)
  | _ => none

def Symbols.scale (symbols : @& Symbols) (weights : @& FloatArray) (total : Float) : Nat → Float
  | 0 => total
  | k + 1 => symbols.scale weights (total +↑ termScale (weights.get! k) (symbols.range k)) k

def Symbols.form (symbols : @& Symbols) (s : Combination) : Form :=
  if s.weights.size = symbols.nodes.size then
    ⟨s.weights, s.debt, symbols.scale s.weights zero s.weights.size, false⟩
  else .constant unknown

/-- The form of one side of node `i`, and the bound that it gives. -/
def Symbols.side (symbols : @& Symbols) (blank : @& FloatArray) (facts : @& Facts)
    (forms : @& Array Form) (i : Nat) (negated : Bool) : Form × Float :=
  let d := symbols.nodes.size
  let x := facts.bounds.at i
  let link := facts.links.getD i .unknown
  let found := match link with
    | .given => (symbols.nodes.idxOf? i).map fun k =>
      if symbols.nodes[k]! = i then (Combination.empty blank).addNode d one k (sign negated) x
      else (Combination.empty blank).pay unknown
    | _ => if isZero x.low && isZero x.high then none
      else link.forward d forms negated (.empty blank)
  match found with
  | some s => let least := s.least d symbols.range; (symbols.form s, least)
  | none => (.constant (x.signed negated).low, unknown)

/-- The widest inputs that are not fixed, as the Python checker chooses them. -/
def widestInputs (bounds : Bounds) (inputs : Nat) : Array Nat :=
  let width j := (bounds.at j).high - (bounds.at j).low
  let free := (List.range inputs).filter fun j => (bounds.at j).size < 4194304 * width j
  ((free.mergeSort fun a b => width b ≤ width a).take 32).toArray

def Symbols.of (bounds : Bounds) (nodes : Array Nat) : Symbols := ⟨nodes, nodes.map bounds.at⟩

/-- Find the forms of the next node, and narrow it by them. -/
def Symbols.advance (symbols : @& Symbols) (blank : @& FloatArray) (state : Facts × Array Form)
    (i : Nat) :
    Facts × Array Form :=
  let (facts, forms) := state
  if forms.size = slot i false then
    let (below, low) := symbols.side blank facts forms i false
    let (above, high) := symbols.side blank facts forms i true
    (facts.narrow i ⟨low, -high⟩, (forms.push below).push above)
  else (facts, forms)

end TorchLean
