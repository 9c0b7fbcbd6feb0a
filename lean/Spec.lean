/-! # What an accepted certificate means

This file is all that a reader needs in order to judge the theorem `check_sound`.
It holds in every ordered field `K`. Think of `K` as the real numbers, which Lean's core lacks.
-/

namespace TorchLean

/-! ## Numbers -/

open Lean.Grind Std in
class OrderedField (K : Type) extends Field K, LE K, LT K, IsLinearOrder K, LawfulOrderLT K,
    OrderedRing K where
  [decidableLE : DecidableLE K]

attribute [implicit_reducible, instance] OrderedField.decidableLE
attribute [scoped instance] Lean.Grind.Semiring.natCast Lean.Grind.Ring.intCast

variable {K : Type} [OrderedField K]

def larger (a b : K) : K := if a ≤ b then b else a
def smaller (a b : K) : K := if a ≤ b then a else b
def abs (a : K) : K := larger a (-a)

/-- Σ f over a list. -/
def sumOf {α} (f : α → K) : List α → K
  | [] => 0
  | a :: rest => f a + sumOf f rest

def ofRat (q : Rat) : K := (q.num : K) / (q.den : K)

/-- The number that a binary64 float stands for. Constants are stored that way. -/
def exactly (x : Float) : Rat :=
  match x.toModel.unpack with
  | .finite sign mantissa exponent _ => (sign.apply mantissa : Int) * 2 ^ exponent
  | _ => 0

def ofFloat (x : Float) : K := ofRat (exactly x)

/-! ## Rounding, and sums -/

/-- How far a computed result may be from the exact one, while that is at most `limit` in
magnitude. Binary32 has 2⁻²⁴, 2⁻¹⁵⁰ and nearly 2¹²⁸; exact arithmetic has 0 and 0. For a function
such as `exp` it is the function's *error budget*, which is a hypothesis about the runtime. -/
structure Format where
  (relative absolute limit : Float)

def Format.Rounds (f : Format) (exact computed : K) : Prop :=
  abs (computed - exact) ≤ ofFloat f.relative * abs exact + ofFloat f.absolute

/-- A weight times the value of node `source`. The share `drift` of it may be lost in forming it:
by rounding the product, a reciprocal, or an operand. -/
structure Term where
  (weight drift : Float)
  source : Nat

/-- `Sum f z n terms v`: some way of adding up the terms gives `v`, where node `i` has the value
`z i`. The order and the grouping are free. Each term is rescaled `n` times at most, alone or as
part of a partial sum, as when a mean is divided by its count. -/
inductive Sum (f : Format) (z : Nat → K) : Nat → List Term → K → Prop
  | empty {n} : Sum f z n [] 0
  | term {n} (t : Term) (v : K) : (z t.source = 0 → v = 0) →
      abs (v - ofFloat t.weight * z t.source) ≤
        ofFloat t.drift * abs (ofFloat t.weight * z t.source) + ofFloat f.absolute →
      Sum f z n [t] v
  | add {n s t a b v} : Sum f z n s a → Sum f z n t b →
      f.Rounds (a + b) v → (a = 0 ∨ b = 0 → v = a + b) → Sum f z n (s ++ t) v
  | rescale {n s a v} : Sum f z n s a → f.Rounds a v → (a = 0 → v = 0) → Sum f z (n + 1) s v
  | reorder {n s t v} : Sum f z n s v → s.Perm t → Sum f z n t v

/-- Terms, stored so that the outputs of a convolution can share them. -/
structure Part where
  origin : Nat
  offsets : Array Nat
  weights : FloatArray
  drift : Float

def Part.terms (p : Part) : List Term :=
  (List.range p.offsets.size).map fun k => ⟨p.weights.get! k, p.drift, p.origin + p.offsets[k]!⟩

/-! ## Formulas, with constants of type `C` -/

inductive Formula (C : Type)
  | const (c : C)
  | var (k : Nat)
  | add (a b : Formula C)
  | mul (a b : Formula C)
  | neg (a : Formula C)
  | inv (a : Formula C)
  | max (a b : Formula C)
  | ifPositive (test a b : Formula C)
  /-- A formula of one variable, applied to another. -/
  | of (outer inner : Formula C)

def Formula.eval {C} (number : C → K) (x : Nat → K) : Formula C → K
  | const c => number c
  | var k => x k
  | add a b => a.eval number x + b.eval number x
  | mul a b => a.eval number x * b.eval number x
  | neg a => -a.eval number x
  | inv a => (a.eval number x)⁻¹
  | max a b => larger (a.eval number x) (b.eval number x)
  | ifPositive test a b => if test.eval number x ≤ 0 then b.eval number x else a.eval number x
  | of outer inner => outer.eval number fun _ => inner.eval number x

/-! ## Curves

A curve is any function that stays within an enclosure: a partial sum of its series, give or take
more than the remainder. The real function does.
-/

inductive Curve
  | exp | log | sigmoid | tanh | sin | cos | elu
  | power (exponent : Rat)
  deriving DecidableEq

structure Enclosure where
  centre : Formula Rat
  (relative absolute : Rat)

def Enclosure.Contains (e : Enclosure) (x y : K) : Prop :=
  let centre := e.centre.eval ofRat fun _ => x
  abs (y - centre) ≤ ofRat e.relative * abs centre + ofRat e.absolute

namespace Series

open Formula

local infixl:65 " +' " => Formula.add
local infixl:70 " *' " => Formula.mul

def x : Formula Rat := var 0

/-- c₀ + c₁x + c₂x² + … -/
def polynomial : List Rat → Formula Rat
  | [] => const 0
  | [c] => const c
  | c :: rest => const c +' x *' polynomial rest

def factorial : Nat → Nat
  | 0 => 1
  | n + 1 => (n + 1) * factorial n

def xToThe : Nat → Formula Rat
  | 0 => const 1
  | n + 1 => x *' xToThe n

/-- exp (x / 256), squared 8 times. For |x| ≤ 128. -/
def exp : Formula Rat :=
  Nat.repeat (x *' x).of 8 (polynomial ((List.range 15).map fun n => 1 / (factorial n * 256 ^ n)))

def sigmoid : Formula Rat := inv (const 1 +' exp.of (neg x))

/-- For |x| ≤ π / 2. -/
def cos : Formula Rat :=
  (polynomial ((List.range 11).map fun n => (-1) ^ n / factorial (2 * n))).of (x *' x)

def pi : Rat := 3.141592653589793238462643383279
def logOfTwo : Rat := 0.693147180559945309417232121458

/-- k · log 2 + 2 artanh ((x − 2ᵏ) / (x + 2ᵏ)). For x from 2ᵏ to 2ᵏ⁺¹. -/
def log (k : Int) : Formula Rat :=
  let series := polynomial ((List.range 17).map fun (n : Nat) => 2 / (2 * n + 1))
  let ratio := const 1 +' const (-2 ^ (k + 1)) *' inv (x +' const (2 ^ k))
  const (k * logOfTwo) +' (x *' series.of (x *' x)).of ratio

end Series

/-- The integers from `-n` up to `n - 1`. -/
def around (n : Nat) : List Int := (List.range (2 * n)).map fun (k : Nat) => (k : Int) - n

open Series Formula in
/-- Pairs of a number and the enclosure that holds below it, from the previous number on.
With `none`, and beyond the last number, the curve is not defined. -/
def Curve.cells (curve : Curve) : List (Rat × Option Enclosure) :=
  let far : Rat := 2 ^ 400
  let near (f : Formula Rat) := some (Enclosure.mk f 0 (1 / 2 ^ 44))
  let wave (peak : Rat) :=
    let anywhere := some (Enclosure.mk (const 0) 0 1)
    ((peak - 128.5) * pi, anywhere) :: (around 128).map (fun (k : Int) => ((peak + k + 0.5) * pi,
      near (mul (const ((-1) ^ k)) (Series.cos.of (add x (const (-(peak + k) * pi))))))) ++
    [(far, anywhere)]
  match curve with
  | .exp => [(-128, some ⟨const 0, 0, 1 / 2 ^ 184⟩), (128, some ⟨Series.exp, 1 / 2 ^ 44, 0⟩)]
  | .log => (1 / 2 ^ 160, none) :: (around 160).map fun k => (2 ^ (k + 1), near (Series.log k))
  | .sigmoid => [(-40, near (const 0)), (40, near Series.sigmoid), (far, near (const 1))]
  | .tanh => [(-20, near (const (-1))),
      (20, near (add (const (-1)) (mul (const 2) (Series.sigmoid.of (mul (const 2) x))))),
      (far, near (const 1))]
  | .sin => wave 0.5
  | .cos => wave 0
  | .elu => [(-40, near (const (-1))), (0, near (add Series.exp (const (-1)))), (far, near x)]
  | .power c =>
    let whole (f : Formula Rat) := some (Enclosure.mk ((xToThe c.num.natAbs).of f) 0 0)
    if 64 < c.abs then []
    else if c.den = 1 ∧ 0 ≤ c then [(far, whole x)]
    else if c.den = 1 then [(-1 / far, whole (inv x)), (1 / far, none), (far, whole (inv x))]
    else
      -- exp (c · log x), as far as `exp` reaches
      let n := min 160 (184 / c.abs).floor.toNat
      (0, none) :: (1 / 2 ^ n, if 0 < c then some ⟨const 0, 0, 1 / 2 ^ (c * n).floor⟩ else none) ::
      (around n).map fun k =>
        (2 ^ (k + 1), some ⟨Series.exp.of (mul (const c) (Series.log k)), 1 / 2 ^ 44, 0⟩)

def enclosureAt (x : K) : List (Rat × Option Enclosure) → Option Enclosure
  | [] => none
  | (stop, enclosure) :: rest => if ofRat stop ≤ x then enclosureAt x rest else enclosure

/-! ## Networks and their executions -/

/-- Ways to get a whole number. With `whole`, the argument is one in every execution. -/
inductive Stairs | floor | ceiling | nearest | truncation | whole

def Stairs.Gives (x : K) (n : Int) : Stairs → Prop
  | floor => n ≤ x ∧ x < n + 1
  | ceiling => n - 1 < x ∧ x ≤ n
  | nearest => abs (2 * (x - n)) < 1 ∨ abs (2 * (x - n)) = 1 ∧ n % 2 = 0
  | truncation => if 0 ≤ x then n ≤ x ∧ x < n + 1 else n - 1 < x ∧ x ≤ n
  | whole => x = n

/-- An operation on the values of one or two nodes. -/
inductive Op
  | copy (a : Nat)
  | relu (a : Nat)
  /-- `a` where `switch` is positive, and 0 elsewhere. Comparisons and choices are made of it. -/
  | gate (a switch : Nat)
  | product (a b : Nat)
  | curve (f : Curve) (a : Nat)
  | stairs (kind : Stairs) (a : Nat)

/-- Its exact result may be `y`. -/
def Op.Gives (z : Nat → K) (y : K) : Op → Prop
  | copy a => y = z a
  | relu a => y = larger (z a) 0
  | gate a switch => y = if z switch ≤ 0 then 0 else z a
  | product a b => y = z a * z b
  | curve f a => ∃ e, enclosureAt (z a) f.cells = some e ∧ e.Contains (z a) y
  | stairs kind a => ∃ n : Int, kind.Gives (z a) n ∧ y = n

/-- Its argument is in its domain. A budget says nothing of arguments beyond its limit. -/
def Op.Defined (z : Nat → K) (limit : K) : Op → Prop
  | curve f a => (enclosureAt (z a) f.cells).isSome ∧ abs (z a) ≤ limit
  | _ => True

/-- The hypotheses on an op of several steps, such as softmax, in terms of the values of some nodes.
Its exact result is at least each of `least` and at most each of `most`. While all of `positive`
are, a computed result is within `error` of that. -/
structure Budget where
  (least most positive : List (Formula Float))
  error : Formula Float

/-- One scalar of a network. Its operands are other nodes, by number. -/
inductive Node
  | input
  /-- The number 1. A bias is a term on it. -/
  | one
  /-- An output of a dense layer, a convolution, a residual sum or an average. -/
  | sum (f : Format) (rescalings : Nat) (parts : List Part)
  | op (f : Format) (op : Op)
  /-- The computed result of an op of several steps, whose exact result is node `a`. -/
  | budgeted (a : Nat) (budget : Budget) (operands : Array Nat)
  /-- A number that a budget speaks of, and that no program computes. -/
  | formula (f : Formula Float) (operands : Array Nat)

def Formula.on (f : Formula Float) (z : Nat → K) (operands : Array Nat) : K :=
  f.eval ofFloat fun k => z operands[k]!

/-- Nothing in the node overflows, or leaves a function's domain. -/
def Node.Safe (z : Nat → K) : Node → Prop
  | input | one | formula .. => True
  | sum f n parts =>
    ∀ some v, some.Sublist (parts.flatMap Part.terms) → Sum f z n some v → abs v ≤ ofFloat f.limit
  | op f o => o.Defined z (ofFloat f.limit) ∧ ∀ y, o.Gives z y → abs y ≤ ofFloat f.limit
  | budgeted _ budget operands => ∀ f ∈ budget.positive, 0 < f.on z operands

/-- The node can have the value `v`. A program may be exact anywhere, so the exact execution is
among its executions. -/
def Node.Takes (z : Nat → K) (v : K) : Node → Prop
  | input => True
  | one => v = 1
  | formula f operands => v = f.on z operands
  | sum f n parts => Sum f z n (parts.flatMap Part.terms) v
  | op f o => ∃ y, o.Gives z y ∧ f.Rounds y v
  | budgeted a budget operands =>
    (∀ f ∈ budget.least, f.on z operands ≤ z a) ∧ (∀ f ∈ budget.most, z a ≤ f.on z operands) ∧
      abs (v - z a) ≤ budget.error.on z operands

/-- `z` is an execution of the network. A node that is not safe may have any value. -/
def Executes (network : Array Node) (z : Nat → K) : Prop :=
  ∀ i (node : Node), network[i]? = some node → node.Safe z → node.Takes z (z i)

/-! ## Properties -/

/-- A node times a coefficient from `low` to `high`: the property's constants may be rounded. -/
structure Summand where
  (low high : Rat)
  source : Nat

def Summand.least (z : Nat → K) (s : Summand) : K :=
  smaller (ofRat s.low * z s.source) (ofRat s.high * z s.source)

/-- For some such coefficients, the exact sum is at most 0, or below 0 if `strict`. -/
structure Constraint where
  summands : List Summand
  strict : Bool

def Constraint.Met (c : Constraint) (z : Nat → K) : Prop :=
  if c.strict then sumOf (Summand.least z) c.summands < 0
  else sumOf (Summand.least z) c.summands ≤ 0

/-- In the L2 norm, or else in the L1 norm. -/
structure Ball where
  euclidean : Bool
  centre : FloatArray
  radius : Float

def Ball.cost (ball : Ball) (d : K) : K := if ball.euclidean then d * d else abs d

def Ball.Contains (ball : Ball) (z : Nat → K) : Prop :=
  sumOf (fun k => ball.cost (z k - ofFloat (ball.centre.get! k))) (List.range ball.centre.size) ≤
    ball.cost (ofFloat ball.radius)

/-- A box of inputs, which are the first nodes, or its part within a ball.
An execution is unsafe if it meets every constraint of some clause. -/
structure Region where
  box : Array (Float × Float)
  ball : Option Ball := none
  clauses : List (List Constraint)

def Region.Contains (r : Region) (z : Nat → K) : Prop :=
  (∀ k low high, r.box[k]? = some (low, high) → ofFloat low ≤ z k ∧ z k ≤ ofFloat high) ∧
    ∀ ball, r.ball = some ball → ball.Contains z

def Region.Reached (r : Region) (z : Nat → K) : Prop := ∃ cs ∈ r.clauses, ∀ c ∈ cs, c.Met z

structure Claim where
  network : Array Node
  regions : List Region

/-- In every execution from a region, every node is safe and the unsafe set is not reached. -/
def Claim.Holds (c : Claim) (K : Type) [OrderedField K] : Prop :=
  ∀ r ∈ c.regions, ∀ z : Nat → K, r.Contains z → Executes c.network z →
    (∀ node ∈ c.network, node.Safe z) ∧ ¬ r.Reached z

end TorchLean
