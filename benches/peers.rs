//! Every job on criterion, for work on one of them: `cargo bench -p catraca-bench -- "Bucket, admit"`.

use std::cell::LazyCell;

use catraca_bench::jobs;
use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};

fn peers(criterion: &mut Criterion) {
    for job in jobs::all() {
        let mut group = criterion.benchmark_group(&job.name);
        group.sampling_mode(SamplingMode::Flat).sample_size(20);
        for contender in &job.contenders {
            let timer = LazyCell::new(&contender.set_up);
            for threads in [1, 2] {
                group.bench_function(format!("{}/{threads}", contender.name), |bencher| {
                    let timer = &*timer;
                    bencher.iter_custom(|calls| timer(threads, calls));
                });
            }
        }
    }
}

criterion_group!(benches, peers);
criterion_main!(benches);
