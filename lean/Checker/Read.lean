import Checker.Certificate
import Checker.ReadClaim

/-! # Reading a certificate, which is not trusted, after its claim -/

namespace TorchLean.Read

def sparse : Reader Sparse := do
  let size ← nat
  return ⟨← nats size, ← floats size⟩

def visit : Reader Visit := do
  let flags ← nat
  let mut visit : Visit :=
    { backward := flags.testBit 0, forward := flags.testBit 1, inherited := flags.testBit 2
      inCone := flags.testBit 3, exact := flags.testBit 8 }
  for _ in [0 : ← nat] do
    let (kind, target, point) := (← nat, ← nat, ← float)
    let (hints, weights) := (Hints.mk (← sparse) (← sparse), ← sparse)
    let side : Side := ⟨target, kind % 2 = 1, hints⟩
    visit := if kind < 2 then { visit with sides := side :: visit.sides }
      else if kind < 4 then
        { visit with refutations := visit.refutations.push ⟨target, weights, hints, kind = 3⟩ }
      else { visit with shaves := ⟨side, point, weights⟩ :: visit.shaves }
  return visit

/-- The cases come last to first, so a split finds its halves at the head of the queue. -/
def trees : Reader (List Tree) := do
  let mut made : Array Tree := #[]
  let mut used := 0
  for _ in [0 : ← nat] do
    let (kind, target, point, here) := (← nat, ← nat, ← float, ← visit)
    if kind = 0 then
      made := made.push (.leaf here)
    else
      let (above, below) := (← among made used, ← among made (used + 1))
      let cut := if kind = 1 then .value target point else .clauses target
      made := made.push (.split here cut (below.size + above.size + 1) below above)
      used := used + 2
  return (made.toList.drop used).reverse

def certificate : Reader Certificate := do
  return { layers := ← list (do return ⟨← nat, ← nat, ← bool⟩), trees := ← trees }

def problem (data : ByteArray) : Except String (Claim × Certificate) :=
  match pair claim certificate data 0 with
  | .ok result place => if 8 * place = data.size then .ok result else .error "it goes on"
  | .error message _ => .error message

end TorchLean.Read
