//! Timing the stages of a call apart, so that `tools/hardware` can say which of them binds.

use std::time::Instant;

use super::buffers::BufferCache;
use super::device::Gpu;
use super::driver;
use super::task::{Chunk, Task};
use super::transfer::{Target, copy_cost};
use crate::batch::Context;
use crate::error::Result;
use crate::math::Slot;

/// The seconds that the chunks of a task spend in each stage.
#[derive(Default)]
pub struct Stages {
    /// On the host: preparing commands, and submitting them.
    pub commands: f64,
    /// On the device, with the delay until the host hears that it has ended.
    pub shader: f64,
    /// On the device: what copying to a staging buffer and mapping that add to `shader`.
    pub bus: f64,
    /// On the host: from the staging buffer to the result.
    pub copy: f64,
}

impl Gpu {
    /// Does a task as [`run`](Self::run) does, but lets no two stages overlap.
    pub(crate) fn time_stages(
        &self,
        cx: &Context,
        task: &Task,
        out: &mut [Slot<f32>],
    ) -> Result<Stages> {
        let mut stages = Stages::default();
        if !out.is_empty() {
            cx.blocking(copy_cost(out.len()), |cx| {
                let time = |cache: &mut _| self.time_chunks(cx, task, out, cache, &mut stages);
                driver::enter(|| self.take_turn(cx, time))
            })?;
        }
        Ok(stages)
    }

    /// Makes each chunk twice. The first time, only its receipt crosses the bus.
    fn time_chunks(
        &self,
        cx: &Context,
        task: &Task,
        out: &mut [Slot<f32>],
        cache: &mut BufferCache,
        stages: &mut Stages,
    ) -> Result<()> {
        let cut = task.cut(self.budget)?;
        let (bindings, results) =
            (cache.bindings(self.memory(), &cut)?, cache.results(self.memory(), cut.results));
        let mut time = |number: usize, chunk: Chunk, target: Target| -> Result<_> {
            let staging = cache.staging(self.memory(), number, cut.results);
            let started = Instant::now();
            let (commands, readback) = self.encode(chunk, &bindings, &target, staging);
            let in_flight = self.submit(commands, readback)?;
            let submitted = Instant::now();
            let readback = self.wait_for(cx, in_flight)?;
            let mapped = Instant::now();
            readback.read(cx, out)?;
            let laps = [submitted - started, mapped - submitted, mapped.elapsed()];
            Ok(laps.map(|lap| lap.as_secs_f64()))
        };
        for (number, chunk) in task.chunks(&cut).enumerate() {
            let trial = Chunk { results: 0..chunk.results.len(), ..chunk.clone() };
            let [_, shader, _] = time(number, trial, Target::Given(results.slice(..)))?;
            let [commands, device, copy] = time(number, chunk, Target::Reused(results.clone()))?;
            stages.commands += commands;
            stages.shader += shader;
            stages.bus += device - shader;
            stages.copy += copy;
        }
        Ok(())
    }
}
