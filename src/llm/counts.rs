//! From the counts that an API reports to a [`Usage`].

use crate::usage::Usage;

/// What a reported number counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Count {
    /// The input, cached tokens included.
    Prompt,
    /// The input, less any `CacheReadApart` and `CacheWriteApart`.
    Input,
    /// The results of the server's own tools, which add to the input.
    ToolPrompt,
    /// A part of the input, which some providers leave out of all but `Total`.
    AudioInput,
    CacheRead,
    CacheWrite,
    CacheReadApart,
    CacheWriteApart,
    Output,
    /// A part of the output, which some providers leave out of all but `Total`.
    Reasoning,
    /// Reasoning that adds to `Output`.
    ReasoningApart,
    Total,
}

/// A number for each [`Count`] that was given.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts([Option<u32>; Count::Total as usize + 1]);

impl Counts {
    /// A provider may give a count under several names, and leave some of them at zero.
    pub(super) fn set(&mut self, count: Count, number: u32) {
        let slot = &mut self.0[count as usize];
        *slot = Some(number).max(*slot);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    pub(super) fn cover_output(&self) -> bool {
        self.has(Count::Output) || self.has(Count::Total)
    }

    /// Takes the running totals of a later event. One that has a `Total` is a full report, which
    /// may leave out its zeros. Any other may give only the counts that have changed.
    pub(super) fn update(&mut self, later: &Self) {
        if later.has(Count::Total) {
            *self = *later;
            return;
        }
        for (number, later) in self.0.iter_mut().zip(later.0) {
            *number = later.or(*number);
        }
    }

    pub(super) fn usage(&self) -> Usage {
        let (input, output) = (self.named_input(), self.named_output());
        let mut usage = Usage {
            input,
            output,
            cache_read: self.get(Count::CacheRead).max(self.get(Count::CacheReadApart)),
            cache_write: self.get(Count::CacheWrite).max(self.get(Count::CacheWriteApart)),
            reasoning: self.get(Count::Reasoning).max(self.get(Count::ReasoningApart)),
        };
        // The total may have more than the two parts. That is input if nothing was generated, or if
        // it is just what a part of the input comes to. Otherwise it is hidden reasoning.
        let surplus = self.get(Count::Total).saturating_sub(input + output);
        let is_input = !self.has(Count::Output)
            || surplus == self.get(Count::AudioInput)
            || surplus == self.cache_apart();
        if is_input {
            usage.input += surplus;
        } else {
            usage.output += surplus;
        }
        usage
    }

    /// The output that is not reasoning, whether or not the provider calls it that.
    pub(super) fn reply(&self) -> u64 {
        let usage = self.usage();
        (usage.output.saturating_sub(usage.reasoning)).min(self.get(Count::Output))
    }

    fn named_input(&self) -> u64 {
        // A gateway that translates from Anthropic may pass the cache's counts on beside their sum.
        let input = if self.has(Count::Prompt) {
            self.get(Count::Prompt)
        } else if self.has(Count::CacheRead) {
            self.get(Count::Input)
        } else {
            self.get(Count::Input) + self.cache_apart()
        };
        input + self.get(Count::ToolPrompt)
    }

    fn named_output(&self) -> u64 {
        let output = self.get(Count::Output);
        // If the total leaves no room for the reasoning, `Output` has it already.
        if self.get(Count::Total) == self.named_input() + output {
            return output.max(self.get(Count::ReasoningApart));
        }
        output + self.get(Count::ReasoningApart)
    }

    fn cache_apart(&self) -> u64 {
        self.get(Count::CacheReadApart) + self.get(Count::CacheWriteApart)
    }

    fn has(&self, count: Count) -> bool {
        self.0[count as usize].is_some()
    }

    fn get(&self, count: Count) -> u64 {
        self.0[count as usize].map_or(0, u64::from)
    }
}

/// Reads a JSON number as a count, also if it is written as `12.0`. No answer has billions of
/// tokens, and such a claim would spoil a counter for good.
pub(super) fn parse_count(number: &str) -> Option<u32> {
    let number = number.parse::<f64>().ok()?;
    let count = number as u32;
    (f64::from(count) == number).then_some(count)
}
