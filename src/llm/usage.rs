//! The token counts in `usage`, under each API's names.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum UsageField {
    /// OpenAI's chat, completions and embeddings. It includes cached tokens.
    Prompt,
    /// OpenAI's responses, where it includes cached tokens, and Anthropic, where it leaves out the
    /// next two.
    Input,
    CacheRead,
    CacheWrite,
    Completion,
    Output,
}

impl UsageField {
    pub(super) fn named(key: &[u8]) -> Option<Self> {
        Some(match key {
            b"prompt_tokens" => Self::Prompt,
            b"input_tokens" => Self::Input,
            b"cache_read_input_tokens" => Self::CacheRead,
            b"cache_creation_input_tokens" => Self::CacheWrite,
            b"completion_tokens" => Self::Completion,
            b"output_tokens" => Self::Output,
            _ => return None,
        })
    }
}

/// A count for each [`UsageField`] that was given.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Usage([Option<u32>; 6]);

impl Usage {
    pub(super) fn set(&mut self, field: UsageField, count: u32) {
        self.0[field as usize] = Some(count);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    /// Counts are running totals, and a later event may give only some of them again.
    pub(super) fn update(&mut self, later: &Self) {
        for (count, later) in self.0.iter_mut().zip(later.0) {
            *count = later.or(*count);
        }
    }

    pub(super) fn input_tokens(&self) -> u64 {
        let parts = [UsageField::Input, UsageField::CacheRead, UsageField::CacheWrite];
        // A gateway that translates from Anthropic may pass the parts on beside their sum.
        self.get(UsageField::Prompt)
            .unwrap_or_else(|| parts.into_iter().filter_map(|part| self.get(part)).sum())
    }

    pub(super) fn output_tokens(&self) -> u64 {
        self.get(UsageField::Completion).or(self.get(UsageField::Output)).unwrap_or(0)
    }

    fn get(&self, field: UsageField) -> Option<u64> {
        self.0[field as usize].map(u64::from)
    }
}

/// Reads a JSON number as a count, also if it is written as `12.0`. No answer has billions of
/// tokens, and such a claim would spoil a counter for good.
pub(super) fn parse_count(number: &str) -> Option<u32> {
    let number = number.parse::<f64>().ok()?;
    let count = number as u32;
    (f64::from(count) == number).then_some(count)
}
