# Sums gcovr's CSV, which is sorted by file, into a line for each folder.

function show(name, part, whole) {
	printf "%-14s %6d %6d %7.1f%%\n", name, whole, part, 100 * part / whole
}

BEGIN { FS = "," }

NR > 1 && $2 > 0 {
	folder = $1
	sub("/[^/]*$", "", folder)
	if (!(folder in lines))
		folders[++count] = folder
	lines[folder] += $2
	ran[folder] += $3
	all_lines += $2
	all_ran += $3
}

END {
	printf "%-14s %6s %6s %8s\n", "folder", "lines", "ran", "share"
	for (i = 1; i <= count; i++)
		show(folders[i], ran[folders[i]], lines[folders[i]])
	show("total", all_ran, all_lines)
}
