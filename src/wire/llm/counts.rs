//! From the counts that an API reports to a [`Usage`].

use crate::wire::Usage;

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

    /// Whether they tell both the input and the output. A total alone does not.
    pub(super) fn are_whole(&self) -> bool {
        self.has_input() && self.cover_output()
    }

    /// Whether they tell the input or the output.
    pub(super) fn tell_anything(&self) -> bool {
        self.has_input() || self.has(Count::Output) || self.has(Count::ReasoningApart)
    }

    /// Takes an input or an output that is not given for zero.
    pub(super) fn fill_in_zeros(&mut self) {
        self.set(Count::Input, 0);
        self.set(Count::Output, 0);
    }

    /// Takes the total for input, as it is where nothing is generated.
    pub(super) fn take_total_as_input(&mut self) {
        if let Some(total) = self.0[Count::Total as usize].filter(|total| *total > 0) {
            self.set(Count::Prompt, total);
        }
    }

    /// Takes the running totals of a later event. Whole ones with a `Total` are a full report, which
    /// may leave out its zeros. Any other may give only the counts that have changed.
    pub(super) fn update(&mut self, later: &Self) {
        if later.are_whole() && later.has(Count::Total) {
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
        if !self.has_input() {
            return usage;
        }
        // The total may have more than the two parts. That is input if it is just what a part of the
        // input comes to. Otherwise it is output, such as hidden reasoning.
        let surplus = self.get(Count::Total).saturating_sub(input + output);
        if surplus == self.get(Count::AudioInput) || surplus == self.cache_apart() {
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

    fn has_input(&self) -> bool {
        self.has(Count::Prompt) || self.has(Count::Input)
    }

    fn has(&self, count: Count) -> bool {
        self.0[count as usize].is_some()
    }

    fn get(&self, count: Count) -> u64 {
        self.0[count as usize].map_or(0, u64::from)
    }
}

/// The usage of the steps on the way to an answer, where the API lists them.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Steps {
    /// Of the models that were asked to answer. The answer's own counts are a part of this, or all.
    answering: Usage,
    /// Of the steps that the answer's own counts leave out, such as a compaction of its context.
    extra: Usage,
}

impl Steps {
    /// The usage of all steps, in an answer whose own counts come to `own`.
    pub(super) fn total(self, own: Usage) -> Usage {
        combine(combine(own, self.answering, u64::max), self.extra, u64::saturating_add)
    }

    /// The output of the models that began to answer and then declined.
    pub(super) fn earlier_output(self, own: Usage) -> u64 {
        self.answering.output.saturating_sub(own.output)
    }

    pub(super) fn add(&mut self, step: Usage, is_extra: bool) {
        let sum = if is_extra { &mut self.extra } else { &mut self.answering };
        *sum = combine(*sum, step, u64::saturating_add);
    }
}

fn combine(one: Usage, other: Usage, operation: fn(u64, u64) -> u64) -> Usage {
    Usage {
        input: operation(one.input, other.input),
        output: operation(one.output, other.output),
        cache_read: operation(one.cache_read, other.cache_read),
        cache_write: operation(one.cache_write, other.cache_write),
        reasoning: operation(one.reasoning, other.reasoning),
    }
}

/// Reads a JSON number as a count, also if it is written as `12.0`. No answer has billions of
/// tokens, and such a claim would spoil a counter for good.
pub(super) fn parse_count(number: &str) -> Option<u32> {
    let number = number.parse::<f64>().ok()?;
    let count = number as u32;
    (f64::from(count) == number).then_some(count)
}
