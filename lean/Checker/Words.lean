/-! # Reading 64-bit words, the least significant byte first

A float is its bits. A list is its length and then its items.
-/

namespace TorchLean.Read

abbrev Reader := ReaderT ByteArray (EStateM String Nat)

@[inline] def wordAt (data : ByteArray) (place : Nat) : UInt64 :=
  let start := 8 * place
  let byte (k : Nat) (shift : UInt64) := (data.get! (start + k)).toUInt64 <<< shift
  byte 0 0 ||| byte 1 8 ||| byte 2 16 ||| byte 3 24 ||| byte 4 32 ||| byte 5 40 ||| byte 6
    48 ||| byte 7 56

/-- Pass over `count` words, and say where they began. -/
def take (count : Nat) : Reader Nat := fun data place =>
  if 8 * (place + count) ≤ data.size then .ok place (place + count)
    else .error "it ends early" place

def nat : Reader Nat := do return (wordAt (← read) (← take 1)).toNat
def float : Reader Float := do return .ofBits (wordAt (← read) (← take 1))
def bool : Reader Bool := do return (← nat) != 0

def nats (count : Nat) : Reader (Array Nat) := do
  let (data, start) := (← read, ← take count)
  return count.fold (fun k _ found => found.push (wordAt data (start + k)).toNat)
    (.emptyWithCapacity count)

def floats (count : Nat) : Reader FloatArray := do
  let (data, start) := (← read, ← take count)
  return count.fold (fun k _ found => found.push (.ofBits (wordAt data (start + k))))
    (.emptyWithCapacity count)

def array {α} (item : Reader α) : Reader (Array α) := do
  let mut items := #[]
  for _ in [0 : ← nat] do
    items := items.push (← item)
  return items

def list {α} (item : Reader α) : Reader (List α) := Array.toList <$> array item

def pair {α β} (first : Reader α) (second : Reader β) : Reader (α × β) := do
  return (← first, ← second)

/-- Whether it is negative; its numerator's magnitude and its denominator, as lists of words. -/
def rat : Reader Rat := do
  let natural : Reader Nat :=
    do return (← nats (← nat)).foldr (fun word rest => word + rest <<< 64) 0
  let negative ← bool
  let magnitude := mkRat (← natural) (← natural)
  return if negative then -magnitude else magnitude

/-- The item that a number names. -/
def among {α} (items : Array α) (number : Nat) : Reader α := do
  let some item := items[number]? | throw "a number names nothing"
  return item

end TorchLean.Read
