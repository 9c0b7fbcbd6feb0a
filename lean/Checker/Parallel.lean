/-! # Work on all cores. To the logic, a task is just its value. -/

namespace TorchLean

def mapInTasks {α β} (f : α → β) (items : List α) (chunk : Nat) : Nat → List (Task (List β))
  | 0 => [.spawn fun _ => items.map f]
  | more + 1 => (.spawn fun _ => (items.take chunk).map f) ::
    mapInTasks f (items.drop chunk) chunk more

/-- `items.map f`, where each item may cost about this many products. -/
def mapInParallel {α β} (cost : Nat) (f : α → β) (items : List α) : List β :=
  let tasks := min 64 (min items.length (items.length * cost / 20000000))
  if tasks < 2 then items.map f
  else (mapInTasks f items (items.length / tasks + 1) tasks).flatMap (·.get)

def bothTrue (a b : Task Bool) : Task Bool := a.bind fun first => if first then b else .pure false

end TorchLean
