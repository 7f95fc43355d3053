//! Failures that no caller can bring about: work that goes missing, and panics.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::buffers::BufferCache;
use super::shader::{ENTRY_POINTS, Pipelines, source};
use super::task::Task;
use super::transfer::Target;
use super::{Fault, Gpu, adapters};
use crate::api::call;
use crate::math::slots;
use crate::random::Draws;
use crate::{Error, HalfCauchy, LKJCholesky, LKJCov};

const INCOMPLETE: Result<(), Error> = Err(Error::Gpu(Fault::Incomplete));

/// A sampler of the test's own, on the best adapter.
fn gpu() -> Option<Gpu> {
    let Some(adapter) = adapters().unwrap().first() else {
        assert!(std::env::var_os("ELLIPTOPE_NO_SKIPS").is_none(), "there is no GPU adapter");
        return None;
    };
    let shared = adapter.open().unwrap();
    Some(Gpu::new(shared.device(), shared.queue()).unwrap())
}

/// As after a reset, the driver says that commands are complete which never ran.
#[test]
fn a_missing_chunk_is_not_replaced_by_the_one_before() {
    let Some(gpu) = gpu() else { return };
    let lkj = LKJCholesky::new(3, 1f32).unwrap();
    let mut cache = BufferCache::default();
    let mut draw = |seed: u64, goes_missing: bool, out: &mut [f32; 90]| {
        call(|cx| {
            let task = Task::new(cx, &*lkj.family, None, &Draws::new(seed.into(), 0, &[10])?)?;
            let cut = task.cut(gpu.budget)?;
            let (mut commands, readback) = gpu.encode(
                task.chunks(&cut).next().unwrap(),
                &cache.bindings(gpu.memory(), &cut)?,
                &Target::Reused(cache.results(gpu.memory(), cut.results)),
                cache.staging(gpu.memory(), 0, cut.results),
            );
            if goes_missing {
                commands = gpu.device.create_command_encoder(&Default::default()).finish();
            }
            gpu.wait_for(cx, gpu.submit(commands, readback)?)?.read(cx, slots(out))
        })
    };
    let mut out = [0.0; 90];
    assert_eq!(draw(1, false, &mut out), Ok(()));
    assert_eq!(out[0], 1.0);
    out.fill(0.0);
    assert_eq!(draw(2, true, &mut out), INCOMPLETE);
    assert_eq!(out, [0.0; 90]);
}

#[test]
fn one_missing_workgroup_of_any_pass_is_noticed() {
    let Some(mut gpu) = gpu() else { return };
    // The seed says which pass loses its first workgroup.
    let mut text = source(gpu.budget.workgroup_words);
    for (seed, name) in ENTRY_POINTS.iter().enumerate() {
        let start = format!("fn {name}(given: Builtins) {{");
        let fails = format!("chunk.key[0].x == {seed}u && all(given.workgroup == vec3u())");
        text = text.replace(&start, &format!("{start} if {fails} {{ return; }}"));
    }
    gpu.pipelines = Pipelines::new(&gpu.device, &text);

    // Between them, these two use every pass.
    let factors = LKJCholesky::new(10, 1f32).unwrap();
    let forms = LKJCov::new(300, 1f32, &[HalfCauchy::new(1.0).unwrap()]).unwrap();
    let on_device = gpu.device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size: 400,
        usage: wgpu::BufferUsages::STORAGE,
        mapped_at_creation: false,
    });
    for seed in 0..=ENTRY_POINTS.len() as u64 {
        let expected = if seed < ENTRY_POINTS.len() as u64 { INCOMPLETE } else { Ok(()) };
        let to_host = factors
            .sample_on(&gpu, seed, 0, &mut [0.0; 100])
            .and_then(|()| forms.sample_quadratic_form_on(&gpu, &[1.0; 300], seed, 0, &mut [0.0]));
        let to_device = factors.sample_on(&gpu, seed, 0, &on_device).and_then(|()| {
            forms.sample_quadratic_form_on(&gpu, &[1.0; 300], seed, 0, on_device.slice(..4))
        });
        assert_eq!([&to_host, &to_device], [&expected; 2], "pass {seed}");
    }
}

#[test]
fn a_panic_ends_its_turn() {
    let Some(gpu) = gpu() else { return };
    let panics = || call(|cx| gpu.take_turn(cx, |_| panic!("on purpose")));
    assert!(catch_unwind(AssertUnwindSafe(panics)).is_err());

    // A thread that seemed to be still in that call would get new buffers for each later one.
    let mut buffers = Vec::new();
    for _ in 0..2 {
        let turn = |cache: &mut BufferCache| {
            buffers.push(cache.results(gpu.memory(), 1));
            Ok(())
        };
        call(|cx| gpu.take_turn(cx, turn)).unwrap();
    }
    assert_eq!(buffers[0], buffers[1]);
}

/// The call that has the turn may be waiting for the pool to help with its copy.
#[test]
fn a_thread_of_the_pool_does_not_wait_for_a_turn() {
    let Some(gpu) = gpu() else { return };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let lkj = LKJCholesky::new(2, 1f32).unwrap();
    let mut out = [0.0; 4];
    call(|cx| gpu.take_turn(cx, |_| pool.install(|| lkj.sample_on(&gpu, 7, 0, &mut out)))).unwrap();
    assert_eq!(out[..2], [1.0, 0.0]);
}
