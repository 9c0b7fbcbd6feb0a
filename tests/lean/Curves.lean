/-! Appended to Spec.lean. Each line in holds a curve, or an exponent in eighths, and a fraction.
Each line out holds the centre and the radius of its enclosure, in units of 2⁻¹⁰⁰⁰. -/

open TorchLean

instance : OrderedField Rat := {}

def units (q : Rat) : Int := (q * 2 ^ 1000).floor

/-- As `eval`, but an inner formula's value is cut short, so that the fractions stay small. -/
def roughly (x : Rat) : Formula Rat → Rat
  | .of outer inner => roughly (units (roughly x inner) / 2 ^ 1000) outer
  | .add a b => roughly x a + roughly x b
  | .inv a => (roughly x a)⁻¹
  | .mul a b => roughly x a * roughly x b
  | other => other.eval id fun _ => x

def main : IO Unit := do
  let lines := ((← (← IO.getStdin).readToEnd).splitOn "\n").map (·.splitOn " ")
  for group in lines.splitBy (·.head! == ·.head!) do
    let name := group.head!.head!
    let named : List (String × Curve) := [("exp", .exp), ("log", .log), ("sigmoid", .sigmoid),
      ("tanh", .tanh), ("sin", .sin), ("cos", .cos), ("elu", .elu)]
    let cells := ((named.lookup name).getD (.power (name.toInt?.getD 0 / 8))).cells
    for words in group do
      let x := mkRat words[1]!.toInt! words[2]!.toNat!
      IO.println <| (enclosureAt x cells).elim "undefined" fun e =>
        let centre := roughly x e.centre
        s!"{units centre} {units (e.relative * centre.abs + e.absolute)}"
