import Spec
import Checker.Certificate

/-! # Reading what `torchlean check --lean` exports

The text is decimal integers, each followed by one separator. A list is its length and then its
items. Rationals are listed once, at the start, and then named by their place in that list.
-/

namespace TorchLean.Read

abbrev Reader := ReaderT ByteArray (EStateM String Nat)

def digits (text : @& ByteArray) (place value : Nat) : EStateM.Result String Nat Nat :=
  if inside : place < text.size then
    let digit := text[place] - '0'.toUInt8
    if digit < 10 then digits text (place + 1) (10 * value + digit.toNat) else .ok value (place + 1)
  else .error "the text ends early" place

def nat : Reader Nat := fun text place => digits text place 0

def bool : Reader Bool := do return (← nat) != 0

def array {α} (item : Reader α) : Reader (Array α) := do
  let mut items := #[]
  for _ in [0 : ← nat] do
    items := items.push (← item)
  return items

def list {α} (item : Reader α) : Reader (List α) := Array.toList <$> array item

def pair {α β} (first : Reader α) (second : Reader β) : Reader (α × β) := do
  return (← first, ← second)

/-- Whether it is negative, its numerator's magnitude, and its denominator. -/
def fraction : Reader Rat := do
  let negative ← bool
  let magnitude := mkRat (← nat) (← nat)
  return if negative then -magnitude else magnitude

variable (numbers : Array Rat)

def rat : Reader Rat := do
  let some value := numbers[← nat]? | throw "there is no such number"
  return value

def terms : Reader (List Term) := list do
  return { weight := ← rat numbers, drift := ← rat numbers, source := ← nat }

def node : Reader Node := do
  match ← nat with
  | 0 => return .one
  | 1 => return .input (← nat)
  | 2 => return .sum (← terms numbers)
  | 3 => return .exact (← terms numbers)
  | 4 => return .relu (← nat)
  | 5 => return .max (← nat) (← nat)
  | _ => throw "there is no such kind of node"

def region : Reader Region := do
  let box ← array (pair (rat numbers) (rat numbers))
  let clauses ← list <| list do return { terms := ← terms numbers, strict := ← bool }
  return { lower := (box[·]!.1), upper := (box[·]!.2), clauses }

def claim : Reader Claim := do
  let arithmetic := if ← bool then .float32 else .real
  return { arithmetic, network := ← array (node numbers), regions := ← list (region numbers) }

def hints : Reader Hints := do
  return { slopes := ← list (pair nat nat), multipliers := ← list (pair nat (rat numbers)) }

def visit : Reader Visit := do
  let tighten ← bool
  let sides ← list do return { node := ← nat, upper := ← bool, hints := ← hints numbers }
  let refutations ← list do
    return { clause := ← nat, weights := ← list (rat numbers), hints := ← hints numbers }
  return { tighten, sides, refutations }

/-- The cases come last to first, so a split finds its halves at the head of the queue. -/
def trees : Reader (List Tree) := do
  let mut made : Array Tree := #[]
  let mut used := 0
  for _ in [0 : ← nat] do
    let here ← visit numbers
    if ← bool then
      let (some above, some below) := (made[used]?, made[used + 1]?) | throw "a half is missing"
      made := made.push (.split here (← nat) (← rat numbers) below above)
      used := used + 2
    else
      made := made.push (.leaf here)
  return (made.toList.drop used).reverse

def certificate : Reader Certificate := do
  let layers ← list do return { first := ← nat, size := ← nat, worthTightening := ← bool }
  let excess ← array nat
  return { layers, excess := (excess[·]!), trees := ← trees numbers }

def problem (text : ByteArray) : Except String (Claim × Certificate) :=
  let whole : Reader _ := do
    let numbers ← array fraction
    pair (claim numbers) (certificate numbers)
  match whole text 0 with
  | .ok result place => if place = text.size then .ok result else .error "the text goes on"
  | .error message _ => .error message

end TorchLean.Read
