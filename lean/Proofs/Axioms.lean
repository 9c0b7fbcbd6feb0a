import Proofs.Contract
import Proofs.Examples
import Proofs.Forms

/-! # The build fails unless the theorems rest on Lean's three standard axioms alone -/

namespace TorchLean

/-- info: 'TorchLean.check_sound' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms check_sound

/-- info: 'TorchLean.Binary32.native_half_ulp' depends on axioms:
[propext, Classical.choice, Quot.sound] -/
#guard_msgs (whitespace := lax) in #print axioms Binary32.native_half_ulp

/-- info: 'TorchLean.Binary32.Sum.covered' depends on axioms:
[propext, Classical.choice, Quot.sound] -/
#guard_msgs (whitespace := lax) in #print axioms Binary32.Sum.covered

/-- info: 'TorchLean.Example.nothing_false_is_accepted' depends on axioms:
[propext, Classical.choice, Quot.sound] -/
#guard_msgs (whitespace := lax) in #print axioms Example.nothing_false_is_accepted

end TorchLean
