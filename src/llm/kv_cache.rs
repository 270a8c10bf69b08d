//! The KV cache: the memory that a language model needs for one sequence, beside its weights.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct KvCache {
    pub layers: Vec<CachedLayer>,
    /// The memory that does not grow with the context, such as the state of recurrent layers.
    pub fixed_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CachedLayer {
    pub bytes_per_token: u64,
    /// The most tokens that the layer keeps, if it has a sliding window.
    pub most_tokens: Option<u64>,
}

impl KvCache {
    pub fn bytes(&self, context: u32) -> u64 {
        let of_layer = |layer: &CachedLayer| {
            let tokens = layer.most_tokens.unwrap_or(u64::MAX).min(context.into());
            layer.bytes_per_token.saturating_mul(tokens)
        };
        self.layers.iter().map(of_layer).fold(self.fixed_bytes, u64::saturating_add)
    }

    /// Returns the longest context up to `limit` that fits into `room` bytes, or 0 if none does.
    pub fn longest_context(&self, room: u64, limit: u32) -> u32 {
        let (mut fitting, mut most) = (0, limit);
        while fitting < most {
            let middle = most - (most - fitting) / 2;
            if self.bytes(middle) <= room {
                fitting = middle;
            } else {
                most = middle - 1;
            }
        }
        fitting
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_longest_context_fits_and_one_token_more_does_not(
            layers in prop::collection::vec((0..5000_u64, prop::option::of(1..9000_u64)), 0..9),
            fixed_bytes in 0..1000_u64,
            room in 0..100_000_000_u64,
            limit in prop_oneof![0..100_000_u32, Just(u32::MAX)],
        ) {
            let layer = |(bytes_per_token, most_tokens)| CachedLayer { bytes_per_token, most_tokens };
            let cache = KvCache { layers: layers.into_iter().map(layer).collect(), fixed_bytes };
            let longest = cache.longest_context(room, limit);
            prop_assert!(longest == 0 || cache.bytes(longest) <= room);
            prop_assert!(longest == limit || cache.bytes(longest + 1) > room);
        }
    }
}
