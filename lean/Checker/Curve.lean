import Checker.Jet
import Checker.Tangent

/-! # Lines below whatever lies within a curve's enclosures

Such a function need not be convex, or even continuous. So the interval is halved until the
enclosure's jet clears the line on each piece.
-/

namespace TorchLean

/-- An enclosure, in floats. -/
structure Band where
  centre : Formula Interval
  (relative absolute : Interval)

abbrev Cells := List (Interval × Option Band)

def Enclosure.band (e : Enclosure) : Band :=
  ⟨e.centre.inFloats, .ofRat e.relative, .ofRat e.absolute⟩

def Curve.bands (f : Curve) : Cells := f.cells.map fun (stop, e) => (.ofRat stop, e.map (·.band))

/-- The task of bounding ±f x − slope · x from below. -/
structure Aim where
  negated : Bool
  slope : Float
  /-- These only decide where to halve: ±f, roughly; where the least value may be; and the share of
  a piece's values by which the bound may fall short. -/
  guess : Float → Float
  (contact tolerance : Float)

/-- Between `p` and `q`. It is closest at `p`. -/
def Band.piece (band : Band) (aim : Aim) (p q : Float) : Float :=
  let span := (Interval.point zero).hull (.point q + -.point p)
  let jet := band.centre.jet span ⟨.point p, .point one, .point zero⟩
  let radius := band.relative * ⟨zero, (jet.range span).size⟩ + band.absolute
  (jet.value.signed aim.negated + -(.point aim.slope * .point p) + -radius).low +↓
    (jet.slope.signed aim.negated + -.point aim.slope).dip (jet.bend.signed aim.negated).low span

/-- The least value seen so far, and what a piece may fall short of it. No proof looks inside. -/
def Band.goal (band : Band) (aim : Aim) (p q target : Float) : Float × Float :=
  let (fp, fq, lp, lq) := (aim.guess p, aim.guess q, aim.slope * p, aim.slope * q)
  let size := max (fp.abs + lp.abs) (fq.abs + lq.abs) + min 1 (band.absolute.high * 1e13)
  (min target (min (fp - lp) (fq - lq)), aim.tolerance * size + 2 * band.absolute.high)

def Band.refine (band : Band) (aim : Aim) (p q target : Float) : Nat → Float
  | 0 => band.piece aim p q
  | depth + 1 =>
    let bound := band.piece aim p q
    let goal := band.goal aim p q target
    if known bound && !(bound + goal.2 < goal.1) then bound else
      let middle := p / 2 + q / 2
      let first := band.refine aim p middle goal.1 depth
      if known first then lesser first (band.refine aim q middle (min goal.1 first) depth)
      else unknown

def Band.least (band : Band) (aim : Aim) (low high : Float) : Float :=
  let target := aim.guess aim.contact - aim.slope * aim.contact
  let towards p q := band.refine aim p q target 200
  if !(known low && known high) then unknown
  else if aim.contact ≤ low then towards low high
  else if high ≤ aim.contact then towards high low
  else lesser (towards aim.contact low) (towards aim.contact high)

/-- Unknown unless the curve is defined throughout. -/
def Cells.least (aim : Aim) (low high : Float) : @& Cells → Float
  | [] => unknown
  | (stop, band) :: rest =>
    if atMost stop.high low then least aim low high rest else
      match band with
      | none => unknown
      | some band =>
        let here := band.least aim low (lower high stop.high)
        if less high stop.low then here else lesser here (least aim (higher low stop.low) high rest)

/-- What is needed to bound curves. -/
structure Curves where
  /-- Those of the network, converted once. -/
  table : List { entry : Curve × Cells // entry.2 = entry.1.bands }
  tolerance : Float

def Curves.cells (curves : Curves) (f : Curve) : Cells :=
  match curves.table.find? (·.1.1 = f) with
  | some entry => entry.1.2
  | none => f.bands

def Curve.signedShape (f : Curve) (negated : Bool) : Shape :=
  if negated then f.shape.negated else f.shape

/-- At most ±f x − slope · x. -/
def Curves.least (curves : Curves) (f : Curve) (negated : Bool) (x : Interval)
    (slope contact : Float) : Float :=
  (curves.cells f).least ⟨negated, slope, (f.signedShape negated).value, contact, curves.tolerance⟩
    x.low x.high

def Curves.image (curves : Curves) (f : Curve) (x : Interval) : Interval :=
  let side negated := curves.least f negated x zero ((f.signedShape negated).contact x zero)
  ⟨side false, -side true⟩

end TorchLean
