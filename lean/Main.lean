import Checker.Check
import Checker.Read

open TorchLean

/-- Reads a claim and a certificate from standard input. Exits with 0 or 2 for `check`'s answer. -/
def main : IO Unit := do
  let (claim, certificate) ← IO.ofExcept (Read.problem (← (← IO.getStdin).readBinToEnd))
  let accepted := check claim certificate
  IO.println (if accepted then "accepted" else "rejected")
  (← IO.getStdout).flush
  -- After a rejection, other tasks may still be at work.
  IO.Process.forceExit (if accepted then 0 else 2)
