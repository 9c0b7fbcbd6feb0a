import Proofs.Contract
import Proofs.Example

/-! # The build fails unless the theorems rest on Lean's three standard axioms alone -/

namespace TorchLean

/-- info: 'TorchLean.check_sound' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms check_sound

/-- info: 'TorchLean.native_half_ulp' depends on axioms: [propext, Classical.choice, Quot.sound] -/
#guard_msgs in #print axioms native_half_ulp

/-- info: 'TorchLean.Example.exact_output_is_above_half' depends on axioms:
[propext, Classical.choice, Quot.sound] -/
#guard_msgs (whitespace := lax) in #print axioms Example.exact_output_is_above_half

/-- info: 'TorchLean.Example.float32_output_is_near' depends on axioms:
[propext, Classical.choice, Quot.sound] -/
#guard_msgs (whitespace := lax) in #print axioms Example.float32_output_is_near

/-- info: 'TorchLean.Example.float32_claim_is_rejected' depends on axioms:
[propext, Classical.choice, Quot.sound] -/
#guard_msgs (whitespace := lax) in #print axioms Example.float32_claim_is_rejected

end TorchLean
