//! Holds every back end of this CPU to plain `f64` loops. It needs no Python, so it also runs under
//! an emulator.

use cofitor_core::rank::{Eligible, Lists, NO_ITEM, Scorer, Screen, rerank, score_lists, top_n};
use cofitor_core::train::{FoldIn, Rates, Rule, Sequence, SharedTables, Step, apply, fold_in};
use cofitor_core::{BIAS_COLUMNS, Backend, Interactions, Records, Shape, Table, Workers};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::SplitMix64;

/// Around every vector width, counting the bias columns or not.
const FACTORS: [usize; 10] = [1, 2, 3, 6, 7, 14, 15, 30, 31, 100];
const USERS: u32 = 11;
/// Enough for the screen to be used, with a last panel that is not full.
const ITEMS: u32 = 700;

#[derive(Clone)]
struct Model {
    users: Vec<f32>,
    items: Vec<f32>,
    shape: Shape,
}

impl Model {
    fn random(factors: usize, rng: &mut SplitMix64) -> Self {
        let shape = Shape::new(factors).unwrap();
        let spread = (factors as f32).powf(-0.25);
        let mut table = |rows: u32, one: usize| {
            let mut values = vec![0.0; rows as usize * shape.stride()];
            for row in values.chunks_mut(shape.stride()) {
                row[..BIAS_COLUMNS + factors].fill_with(|| rng.random_range(-spread..spread));
                row[one] = 1.0;
            }
            values
        };
        Self { users: table(USERS, 1), items: table(ITEMS, 0), shape }
    }

    fn scorer(&self) -> Scorer<'_> {
        let table = |values| Table::new(values, self.shape).unwrap();
        Scorer { users: table(&self.users), items: table(&self.items), slope: 1.0, intercept: 0.0 }
    }

    fn score(&self, user: u32, item: u32) -> f64 {
        let stride = self.shape.stride();
        let (user, item) = (&self.users[user as usize * stride..], &self.items[item as usize * stride..]);
        (0..stride).map(|at| f64::from(user[at]) * f64::from(item[at])).sum()
    }

    fn best(&self, user: u32, items: impl Iterator<Item = u32>, count: usize) -> Vec<u32> {
        let mut scored: Vec<_> = items.map(|item| (self.score(user, item), item)).collect();
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        scored[..count].iter().map(|&(_, item)| item).collect()
    }

    fn scores(&self, lists: &[u32]) -> Vec<f32> {
        let rows = (0..).zip(lists.chunks(lists.len() / USERS as usize));
        rows.flat_map(|(user, items)| items.iter().map(move |&item| self.score(user, item) as f32)).collect()
    }

    /// One step of SGD. Returns its loss.
    fn step(&mut self, rule: Rule, step: Step, rates: Rates) -> f64 {
        let (score, value) = (self.score(step.user, step.item), f64::from(step.value));
        let (g, loss) = match rule {
            Rule::Pointwise => (value - score, (value - score).powi(2)),
            Rule::Pairwise => {
                let margin = score - self.score(step.user, step.negative);
                (value / (1.0 + margin.exp()), value * (-margin).exp().ln_1p())
            }
        };
        let moved = |own: f32, gradient: f32| {
            own + rates.learning * (g as f32 * gradient - rates.regularization * own)
        };
        let pairwise = rule == Rule::Pairwise;
        for column in 0..self.shape.stride() {
            let [u, i, j] =
                [step.user, step.item, step.negative].map(|row| row as usize * self.shape.stride() + column);
            let (user, item, negative) = (self.users[u], self.items[i], self.items[j]);
            if column != 1 {
                self.users[u] = moved(user, if pairwise { item - negative } else { item });
            }
            if column != 0 {
                self.items[i] = moved(item, user);
                if pairwise {
                    self.items[j] = moved(negative, -user);
                }
            }
        }
        loss
    }
}

fn for_each_case(check: impl Fn(Backend, Model, &mut SplitMix64)) {
    for backend in Backend::available() {
        for factors in FACTORS {
            // Shown when a test fails.
            println!("{}, {factors} factors", backend.name);
            let mut rng = SplitMix64::seed_from_u64(factors as u64);
            check(backend, Model::random(factors, &mut rng), &mut rng);
        }
    }
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32]) {
    assert_eq!(found.len(), expected.len());
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() < 2e-5, "at {at}: {found} is not {expected}");
    }
}

#[test]
fn the_architectures_baseline_vectors_are_among_the_back_ends() {
    assert_eq!(Backend::named("neon").is_ok(), cfg!(target_arch = "aarch64"));
    assert_eq!(Backend::named("sse2").is_ok(), cfg!(target_arch = "x86_64"));
}

#[test]
fn bpr_and_pmf_are_plain_sgd() {
    let rates = Rates { learning: 0.05, regularization: 0.1 };
    for_each_case(|backend, model, rng| {
        // So few rows that some steps of a group share one and others do not.
        let draw = |_| {
            let (user, item) = (rng.random_range(0..USERS), rng.random_range(0..40));
            Step { user, item, negative: (item + rng.random_range(1..40)) % 40, value: rng.random() }
        };
        let steps: Vec<_> = (0..203).map(draw).collect();
        for rule in [Rule::Pairwise, Rule::Pointwise] {
            let (mut found, mut expected) = (model.clone(), model.clone());
            let tables = SharedTables::new(&mut found.users, &mut found.items, model.shape).unwrap();
            let loss = apply(backend, rule, tables, rates, Sequence::in_order(&steps));
            let expected_loss: f64 = steps.iter().map(|&step| expected.step(rule, step, rates)).sum();
            assert_close(&found.users, &expected.users);
            assert_close(&found.items, &expected.items);
            assert!((loss / expected_loss - 1.0).abs() < 1e-3);
        }
    });
}

#[test]
fn the_screened_search_finds_what_sorting_finds() {
    let users: Vec<_> = (0..USERS).collect();
    let offsets: Vec<_> = (0..=u64::from(USERS)).collect();
    for_each_case(|backend, model, _| {
        let workers = Workers::new(backend, 2).unwrap();
        let screen = Screen::new(&workers, model.scorer()).unwrap();
        let favourites: Vec<_> = users.iter().map(|&user| model.best(user, 0..ITEMS, 1)[0]).collect();
        let hidden = Interactions { offsets: &offsets, items: &favourites };
        for width in [1, 5, 60] {
            let eligible = Eligible { allowed: None, denied: &[], hidden };
            let found = top_n(&workers, model.scorer(), &screen, &users, eligible, width).unwrap();
            let after_favourite = |&user: &u32| model.best(user, 0..ITEMS, 1 + width).split_off(1);
            let expected: Vec<_> = users.iter().flat_map(after_favourite).collect();
            assert_eq!(found.items, expected);
            assert_close(&found.scores, &model.scores(&expected));
        }
    });
}

#[test]
fn candidates_are_scored_and_sorted() {
    let users: Vec<_> = (0..USERS).collect();
    for_each_case(|backend, model, rng| {
        let workers = Workers::new(backend, 1).unwrap();
        let mut items: Vec<_> = (0..USERS * 20).map(|_| rng.random_range(0..ITEMS)).collect();
        let scores = score_lists(&workers, model.scorer(), &users, &items).unwrap();
        assert_close(&scores, &model.scores(&items));

        items.chunks_mut(20).for_each(|list| list[19] = NO_ITEM);
        let best = |(user, list): (u32, &[u32])| model.best(user, list[..19].iter().copied(), 7);
        let expected: Vec<_> = (0..).zip(items.chunks(20)).flat_map(best).collect();
        let candidates = Lists { items, scores, width: 20 };
        let found = rerank(&workers, model.scorer(), &users, &candidates, None, 7).unwrap();
        assert_eq!(found.items, expected);
        assert_close(&found.scores, &model.scores(&expected));
    });
}

#[test]
fn a_newcomer_gets_the_portable_back_ends_row() {
    let pairs = Interactions { offsets: &[0, 3], items: &[2, 5, 9] };
    let records = Records { pairs, values: &[1.0, 0.25, 0.5] };
    for_each_case(|backend, model, _| {
        for rule in [Rule::Pairwise, Rule::Pointwise] {
            let job = FoldIn {
                rule,
                items: model.scorer().items,
                negatives: &[1, 2, 3, 4],
                regularization: 0.1,
                learning_rate: 0.02,
                least_steps: 100,
                least_epochs: 1,
            };
            let [found, expected] = [backend, Backend::named("portable").unwrap()].map(|backend| {
                let mut row = model.users[..model.shape.stride()].to_vec();
                fold_in(&Workers::new(backend, 1).unwrap(), job, records, &mut row).unwrap();
                row
            });
            assert_close(&found, &expected);
        }
    });
}
