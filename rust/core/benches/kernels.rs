//! The kernels alone, on one thread, on every back end: `cargo bench`.

use cofitor_core::rank::{Eligible, Scorer, Screen, top_n};
use cofitor_core::train::{Rates, Rule, Sequence, SharedTables, Step, apply};
use cofitor_core::{BIAS_COLUMNS, Backend, Interactions, Shape, Table, Workers};
use divan::Bencher;
use divan::counter::ItemsCount;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::SplitMix64;

const FACTORS: usize = 100;

fn main() {
    divan::main();
}

fn backends() -> impl Iterator<Item = &'static str> {
    Backend::available().map(|backend| backend.name)
}

/// Random rows, and where the first of them starts: on a cache line, as in training.
fn table(rows: usize, one_at: usize, rng: &mut SplitMix64) -> (Vec<f32>, usize) {
    let stride = Shape::new(FACTORS).unwrap().stride();
    let mut values = vec![0.0; rows * stride + 16];
    let start = values.as_ptr().align_offset(64);
    values.truncate(start + rows * stride);
    for row in values[start..].chunks_mut(stride) {
        row[one_at] = 1.0;
        row[BIAS_COLUMNS..][..FACTORS].fill_with(|| rng.random_range(-0.1..0.1));
    }
    (values, start)
}

/// Steps on rows that fit a core's cache, as a tile's do.
fn train(bencher: Bencher, backend: &str, rule: Rule) {
    let mut rng = SplitMix64::seed_from_u64(0);
    let ((mut users, first_user), (mut items, first_item)) = (table(8, 1, &mut rng), table(640, 0, &mut rng));
    let step = |n: u32| {
        let item: u32 = rng.random_range(0..640);
        Step { user: n % 8, item, negative: (item + rng.random_range(1..640)) % 640, value: 0.5 }
    };
    let steps: Vec<_> = (0..4096).map(step).collect();
    let tables =
        SharedTables::new(&mut users[first_user..], &mut items[first_item..], Shape::new(FACTORS).unwrap())
            .unwrap();
    let (backend, rates) = (Backend::named(backend).unwrap(), Rates { learning: 0.01, regularization: 0.01 });
    bencher
        .counter(ItemsCount::new(steps.len()))
        .bench(|| apply(backend, rule, tables, rates, Sequence::in_order(&steps)));
}

#[divan::bench(args = backends())]
fn pairwise_steps(bencher: Bencher, backend: &str) {
    train(bencher, backend, Rule::Pairwise);
}

#[divan::bench(args = backends())]
fn pointwise_steps(bencher: Bencher, backend: &str) {
    train(bencher, backend, Rule::Pointwise);
}

/// Random factors let no search end early, so this counts every user-item pair as screened.
#[divan::bench(args = backends(), sample_count = 20)]
fn screened_pairs(bencher: Bencher, backend: &str) {
    let (mut rng, shape) = (SplitMix64::seed_from_u64(0), Shape::new(FACTORS).unwrap());
    let (users, items) = (table(256, 1, &mut rng), table(10_000, 0, &mut rng));
    let [users, items] =
        [&users, &items].map(|(values, start)| Table::new(&values[*start..], shape).unwrap());
    let scorer = Scorer { users, items, slope: 1.0, intercept: 0.0 };
    let workers = Workers::new(Backend::named(backend).unwrap(), 1).unwrap();
    let screen = Screen::new(&workers, scorer).unwrap();
    let eligible =
        Eligible { allowed: None, denied: &[], hidden: Interactions { offsets: &[0; 257], items: &[] } };
    let everyone: Vec<u32> = (0..256).collect();
    bencher
        .counter(ItemsCount::new(256 * 10_000_usize))
        .bench(|| top_n(&workers, scorer, &screen, &everyone, eligible, 15));
}
