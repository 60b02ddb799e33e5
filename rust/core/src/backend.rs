//! The vector instruction sets that this CPU can run.

use fearless_simd::Level;

use crate::{Error, Result};

#[derive(Clone, Copy, Debug)]
pub struct Backend {
    pub name: &'static str,
    pub(crate) level: Level,
}

impl Backend {
    /// Every usable back end, the fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        [
            #[cfg(target_arch = "x86_64")]
            ("avx512", Level::new().as_avx512().map(Level::Avx512)),
            #[cfg(target_arch = "x86_64")]
            ("avx2", Level::new().as_avx2().map(Level::Avx2)),
            #[cfg(target_arch = "x86_64")]
            ("sse4.2", Level::new().as_sse4_2().map(Level::Sse4_2)),
            #[cfg(target_arch = "x86_64")]
            ("sse2", Level::new().as_sse2().map(Level::Sse2)),
            #[cfg(target_arch = "aarch64")]
            ("neon", Level::new().as_neon().map(Level::Neon)),
            ("portable", Some(Level::fallback())),
        ]
        .into_iter()
        .filter_map(|(name, level)| Some(Self { name, level: level? }))
    }

    pub fn named(name: &str) -> Result<Self> {
        Self::available()
            .find(|backend| backend.name == name)
            .ok_or_else(|| Error::UnknownBackend(name.to_owned()))
    }
}
