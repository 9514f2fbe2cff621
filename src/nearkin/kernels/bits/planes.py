"""Store rows of bits by column, and count the bits that they share with a query.

A *plane* holds one column of a block of 512 rows: row r is bit r // 64 of byte r % 64. Adding up the planes
of a query's true columns, as an adder circuit does, counts the shared bits of all 512 rows at once. That
takes about two instructions for each of those columns, and no popcount.
"""

from nearkin.kernels.compiler.instructions import add_bits
from nearkin.kernels.compiler.jit import Array, kernel
from nearkin.kernels.compiler.simd import F32, I8, I64, Memory, Value, fold, in_windows, routine, transposed

LINE = 64  # bytes of a plane
BLOCK = 8 * LINE  # rows
WIDEST = 2**24  # bits, up to which float32 holds a count
BATCH = 16  # planes that are added at once
_RUN = 15 * BATCH  # planes whose count fits in a byte
_SQUARE = 16  # rows and bytes that are transposed at once


def planes_shape(rows: int, octets: int) -> tuple[int, int, int]:
    """[block, column, byte], for rows of so many bytes. A last plane of zeros fills up a query's batches."""
    return -(-rows // BLOCK), 8 * octets + 1, LINE


def _bits_transposed(vectors: list[Value]) -> list[Value]:
    """Bit j of each byte of vector i becomes bit i of that byte in vector j."""
    vectors = list(vectors)
    for shift, mask in ((1, 0x55), (2, 0x33), (4, 0x0F)):
        for low in (i for i in range(8) if not i & shift):
            changed = (vectors[low] >> shift ^ vectors[low + shift]) & mask * 0x0101010101010101
            vectors[low], vectors[low + shift] = (
                vectors[low] ^ changed << shift,
                vectors[low + shift] ^ changed,
            )
    return vectors


def _transpose_octets(source: Memory, target: Memory) -> None:
    """Turn a block from [byte of a row, row] into planes, or back."""

    def transpose(start: Value, _: list[Value]) -> list[Value]:
        lines = [source.load(start + i * LINE, LINE).view(I64) for i in range(8)]
        for i, line in enumerate(_bits_transposed(lines)):
            target.store(start + i * LINE, line.view(I8))
        return []

    fold(0, source.size - LINE, BLOCK, [], transpose)


_restore_octets = routine()(_transpose_octets)


@routine()
def _fill_block(octets: Memory, first: Value, planes: Memory) -> None:
    """Rows past the end repeat the last."""
    count, width = octets.shape

    def copy_rows(row: Value, _: list[Value]) -> list[Value]:
        starts = [(first + row + i).min(count - 1) * width for i in range(_SQUARE)]

        def copy_columns(column: Value, size: int) -> None:
            if size == 1:
                columns = [octets.gather([start + column for start in starts])]
            else:
                columns = transposed([octets.load(start + column, size) for start in starts])
            for j, values in enumerate(columns):
                planes.store((column + j) * BLOCK + row, values)

        return in_windows(width, [_SQUARE, 1], copy_columns)

    fold(0, first.like(BLOCK), _SQUARE, [], copy_rows)
    _transpose_octets(planes, planes)
    planes.store(width * BLOCK, first.like(0).to(I8).spread(LINE))


@kernel
def fill_planes(octets: Array, planes: Array) -> None:
    """Lay out rows of packed bits."""
    for block in range(len(planes)):
        _fill_block(octets, block * BLOCK, planes[block])


@kernel
def read_rows(planes: Array, rows: Array, by_octet: Array, octets: Array) -> None:
    """Pack the bits of these rows again. `by_octet` is scratch, of shape [byte of a row, BLOCK]."""
    for i in range(len(rows)):
        if not i or rows[i] // BLOCK != rows[i - 1] // BLOCK:
            _restore_octets(planes[rows[i] // BLOCK], by_octet)
        for j in range(octets.shape[1]):
            octets[i, j] = by_octet[j, rows[i] % BLOCK]


@kernel
def list_columns(octets: Array, columns: Array, ones: Array) -> None:
    """List and count each query's true columns, and then repeat the plane of zeros for a whole batch."""
    width = 8 * octets.shape[1]
    for query in range(len(octets)):
        count = 0
        for column in range(width):
            columns[query, count] = column
            count += octets[query, column >> 3] >> (column & 7) & 1
        for spare in range(BATCH):
            columns[query, count + spare] = width
        ones[query] = count


@routine()
def count_shared(planes: Memory, columns: Memory, length: Value, counts: Memory) -> None:
    """For each row of a block, count as a float32 in how many of the first `length` columns it is true."""
    zero = length.like(0).spread(LINE // 8)

    def add_batch(first: Value, digits: list[Value]) -> list[Value]:
        digits = list(digits)

        def carry_of(start: int, digit: int) -> Value:
            """Add 2 ** digit planes to the digits below that one, and return what they carry into it."""
            if not digit:
                return planes.load(columns.load(first + start).to(I64) * LINE, LINE).view(I64)
            halves = [carry_of(start + half * 2 ** (digit - 1), digit - 1) for half in range(2)]
            digits[digit - 1], carry = add_bits(digits[digit - 1], *halves)
            return carry

        carry = carry_of(0, 4)
        for digit in range(4, 8):
            digits[digit], carry = digits[digit] ^ carry, digits[digit] & carry
        return digits

    def add_run(first: Value, *, is_first: bool) -> list[Value]:
        digits = fold(first, (first + _RUN).min(length), BATCH, [zero] * 8, add_batch)
        for part, octets in enumerate(_bits_transposed(digits)):
            more = octets.view(I8, signed=False).to(F32)
            counts.store(part * LINE, more if is_first else more + counts.load(part * LINE, LINE))
        return []

    add_run(length.like(0), is_first=True)
    fold(_RUN, length, _RUN, [], lambda first, _: add_run(first, is_first=False))


@kernel
def count_ones(planes: Array, columns: Array, ones: Array) -> None:
    """Count each row's bits in these columns, which are whole batches."""
    for block in range(len(planes)):
        count_shared(planes[block], columns, len(columns), ones[block])
