/-! Appended to Contract.lean. Each line in holds an operation and its operands' bits;
each line out holds the reference's bits. -/

open TorchLean.Binary32 in
def main : IO Unit := do
  for line in (← (← IO.getStdin).readToEnd).splitOn "\n" do
    let words := line.splitOn " "
    let operation : Operation ← match words.head!, words.tail.filterMap (decode ·.toNat!) with
      | "add", [a, b] => pure (.add a b)
      | "multiply", [a, b] => pure (.mul a b)
      | "divide", [a, b] => pure (.div a b)
      | "fma", [a, b, c] => pure (.fma a b c)
      | "sqrt", [a] => pure (.sqrt a)
      | _, _ => throw (.userError line)
    IO.println operation.referenceBits
