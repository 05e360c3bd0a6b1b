//! Every function and operator that an expression can call.

use std::ops::RangeInclusive;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Operator,
    Global,
    Method,
    Either,
}

macro_rules! functions {
    ($($variant:ident $name:literal $style:ident $operands:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Function {
            $($variant),*
        }

        /// The operands of a method include its receiver.
        pub const FUNCTIONS: &[(Function, Style, RangeInclusive<usize>)] =
            &[$((Function::$variant, Style::$style, $operands)),*];

        impl Function {
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name),*
                }
            }
        }
    };
}

functions! {
    Not "!" Operator 1..=1;
    Negate "-" Operator 1..=1;
    Add "+" Operator 2..=2;
    Subtract "-" Operator 2..=2;
    Multiply "*" Operator 2..=2;
    Divide "/" Operator 2..=2;
    Remainder "%" Operator 2..=2;
    Equal "==" Operator 2..=2;
    NotEqual "!=" Operator 2..=2;
    Less "<" Operator 2..=2;
    LessOrEqual "<=" Operator 2..=2;
    Greater ">" Operator 2..=2;
    GreaterOrEqual ">=" Operator 2..=2;
    In "in" Operator 2..=2;
    Size "size" Either 1..=1;
    Matches "matches" Either 2..=2;
    Int "int" Global 1..=1;
    Double "double" Global 1..=1;
    String "string" Global 1..=1;
    Bool "bool" Global 1..=1;
    ToLabel "toLabel" Global 1..=1;
    StringsQuote "strings.quote" Global 1..=1;
    ListsRange "lists.range" Global 1..=1;
    SetsContains "sets.contains" Global 2..=2;
    SetsIntersects "sets.intersects" Global 2..=2;
    SetsEquivalent "sets.equivalent" Global 2..=2;
    Contains "contains" Method 2..=2;
    StartsWith "startsWith" Method 2..=2;
    EndsWith "endsWith" Method 2..=2;
    Find "find" Method 2..=2;
    FindAll "findAll" Method 2..=3;
    CharAt "charAt" Method 2..=2;
    IndexOf "indexOf" Method 2..=3;
    LastIndexOf "lastIndexOf" Method 2..=3;
    LowerAscii "lowerAscii" Method 1..=1;
    UpperAscii "upperAscii" Method 1..=1;
    Replace "replace" Method 3..=4;
    Split "split" Method 2..=3;
    Substring "substring" Method 2..=3;
    Trim "trim" Method 1..=1;
    Format "format" Method 2..=2;
    Reverse "reverse" Method 1..=1;
    Join "join" Method 1..=2;
    IsSorted "isSorted" Method 1..=1;
    Sum "sum" Method 1..=1;
    Min "min" Method 1..=1;
    Max "max" Method 1..=1;
    Slice "slice" Method 3..=3;
    Sort "sort" Method 1..=1;
    Flatten "flatten" Method 1..=1;
    Distinct "distinct" Method 1..=1;
    First "first" Method 1..=1;
    Last "last" Method 1..=1;
    OptionalOfNonZero "optional.ofNonZeroValue" Global 1..=1;
    Value "value" Method 1..=1;
    Quantity "quantity" Global 1..=1;
    IsQuantity "isQuantity" Global 1..=1;
    Sign "sign" Either 1..=1;
    IsInteger "isInteger" Method 1..=1;
    AsInteger "asInteger" Method 1..=1;
    AsApproximateFloat "asApproximateFloat" Method 1..=1;
    Plus "add" Method 2..=2;
    Minus "sub" Method 2..=2;
    IsLessThan "isLessThan" Method 2..=2;
    IsGreaterThan "isGreaterThan" Method 2..=2;
    CompareTo "compareTo" Method 2..=2;
    Timestamp "timestamp" Global 1..=1;
    Duration "duration" Global 1..=1;
    GetFullYear "getFullYear" Method 1..=2;
    GetMonth "getMonth" Method 1..=2;
    GetDayOfYear "getDayOfYear" Method 1..=2;
    GetDayOfMonth "getDayOfMonth" Method 1..=2;
    GetDate "getDate" Method 1..=2;
    GetDayOfWeek "getDayOfWeek" Method 1..=2;
    GetHours "getHours" Method 1..=2;
    GetMinutes "getMinutes" Method 1..=2;
    GetSeconds "getSeconds" Method 1..=2;
    GetMilliseconds "getMilliseconds" Method 1..=2;
}
