import Checker.Bounds

/-! # The range of a sum, and its envelope: E of docs/guarantees.md -/

namespace TorchLean

/-- Σ w · centre, Σ |w · centre| and Σ |w| · radius, as floats add them up. -/
structure Dot where
  (centre spread radius : Float)

/-- What the `n` terms' roundings may have lost. -/
@[inline] def Dot.slop (d : Dot) (n : Nat) : Float :=
  countUp n *↑ ((d.spread +↑ d.radius) *↑ epsilon)

@[inline] def Dot.range (d : Dot) (n : Nat) : Interval :=
  let radius := d.radius +↑ d.slop n
  ⟨d.centre +↓ -radius, d.centre +↑ radius⟩

@[inline] def Dot.mass (d : Dot) (n : Nat) : Float := d.spread +↑ d.radius +↑ d.slop n

/-- Bounds on some exact terms. -/
structure Totals where
  range : Interval
  /-- Holds the sum of the positive terms, and that of the negative ones. -/
  partials : Interval
  /-- Of the sum of their magnitudes, and of their drifts. -/
  (mass drift : Float)
  live : Nat

@[inline] def Totals.of (p : Part) (own hull : Dot) (live : Nat) : Totals :=
  let n := p.offsets.size
  ⟨own.range n, hull.range n, own.mass n, p.drift.abs *↑ own.mass n, live⟩

def Part.scan (p : @& Part) (bounds : @& Bounds) (c s r c₀ s₀ r₀ : Float) (live : UInt64) :
    (k : Nat) → k ≤ p.offsets.size → Option (Dot × Dot × UInt64)
  | 0, _ => some (⟨c, s, r⟩, ⟨c₀, s₀, r₀⟩, live)
  | k + 1, _ =>
    let source := p.origin + p.offsets[k]
    if inside : source < bounds.size then
      let b := bounds[source]
      let w := p.weights.get! k
      p.scan bounds (c + w * b.centre) (s + (w * b.centre).abs) (r + w.abs * b.radius)
        (c₀ + w * b.hullCentre) (s₀ + (w * b.hullCentre).abs) (r₀ + w.abs * b.hullRadius)
        (live + b.live.toUInt64) k (by omega)
    else none

def Part.totals (p : @& Part) (bounds : @& Bounds) : Option Totals :=
  if p.offsets.size < 4000000000 then
    (p.scan bounds zero zero zero zero zero zero 0 _ (Nat.le_refl _)).map fun (own, hull, live) =>
      .of p own hull live.toNat
  else none

def Totals.none : Totals := ⟨.point zero, .point zero, zero, zero, 0⟩

def totals (bounds : @& Bounds) : @& List Part → Option Totals
  | [] => some .none
  | p :: rest => do
    let s ← p.totals bounds
    let t ← totals bounds rest
    return ⟨s.range + t.range, s.partials + t.partials, s.mass +↑ t.mass, s.drift +↑ t.drift,
      s.live + t.live⟩

/-- The most that a computed sum is off by; unknown if it may overflow. Each addition errs by a
share of the partial sum and of the errors so far. So a bound on those is guessed, and confirmed. -/
def Totals.envelope (t : Totals) (f : Format) (rescalings : Nat) : Float :=
  let (u, η, k, n) := (f.relative.abs, f.absolute.abs, countUp t.live, countUp rescalings)
  let additions := countUp (t.live - 1)
  let peak := t.partials.size
  let roundings := n * k + additions
  let guess := (t.drift + n * u * t.mass + additions * u * peak + (roundings + k) * η) /
    (1 - roundings * u)
  let soFar := (guess * 1.000000001 + 1e-130).abs
  let carried := u *↑ soFar +↑ η
  let addition := u *↑ peak +↑ carried
  let forming := t.drift +↑ k *↑ η +↑ n *↑ (u *↑ t.mass +↑ k *↑ carried)
  if atMost (forming +↑ additions *↑ addition) soFar && atMost (peak +↑ soFar) f.limit then
    if t.live < 2 then forming
    else forming +↑ countUp (t.live - 2) *↑ addition +↑ (u *↑ t.range.size +↑ carried)
  else unknown

end TorchLean
